#include "driver/script/script_functions.hh"

#include <click/args.hh>
#include <click/handlercall.hh>
#include <cmath>
#include <csignal>
#include <optional>

#include "driver/runtime/handler_effects.hh"
#include "driver/runtime/registry.hh"
#include "driver/script/signal_watch.hh"

namespace flowkeel::driver {
namespace {

/// Exact for every 64-bit integer, so counters do not lose digits.
using Number = long double;

/// One call of a function. A fault is reported once, and the result is then ignored.
struct Operands {
  std::string_view function;
  const String& text;
  Element* script;
  ErrorHandler* errh;
  Vector<String> words{};
  bool failed = false;

  String fail(const String& reason) {
    if (!std::exchange(failed, true)) errh->error("%s: %s", String(function).c_str(), reason.c_str());
    return {};
  }

  static std::optional<Number> parse_number(const String& word) {
    if (int64_t value = 0; IntArg().parse(word, value)) return value;
    if (uint64_t value = 0; IntArg().parse(word, value)) return value;
    if (double value = 0; DoubleArg::parse(word, value)) return value;
    return std::nullopt;
  }
  Number number(int index) {
    const auto value = parse_number(words[index]);
    if (!value) fail("expected a number, not '" + words[index] + "'");
    return value.value_or(1);
  }
  bool truth(int index) {
    bool value = false;
    if (!BoolArg::parse(words[index], value)) fail("expected true or false, not '" + words[index] + "'");
    return value;
  }
};

String number_text(Number value) {
  if (value != std::trunc(value) || value < INT64_MIN || value > UINT64_MAX)
    return String(static_cast<double>(value));
  return value < 0 ? String(static_cast<int64_t>(value)) : String(static_cast<uint64_t>(value));
}

String arithmetic(Operands& call) {
  const std::string_view function = call.function;
  Number result = call.number(0);
  for (int i = 1; i < call.words.size(); ++i) {
    const Number next = call.number(i);
    if (function == "add")
      result += next;
    else if (function == "sub")
      result -= next;
    else if (function == "mul")
      result *= next;
    else if (function == "min" || function == "max")
      result = (next < result) == (function == "min") ? next : result;
    else if (next == 0)
      return call.fail("division by zero");
    else
      result = function.ends_with("div") ? result / next : std::fmod(result, next);
  }
  if (function == "neg" || (function == "abs" && result < 0)) result = -result;
  return number_text(function == "idiv" ? std::trunc(result) : result);
}

String comparison(Operands& call) {
  const auto left = Operands::parse_number(call.words[0]), right = Operands::parse_number(call.words[1]);
  const int order = left && right ? (*left > *right) - (*left < *right)
                                  : cp_unquote(call.words[0]).compare(cp_unquote(call.words[1]));
  const std::string_view holding = order < 0 ? "lt le ne" : order > 0 ? "gt ge ne" : "eq le ge";
  return String(holding.find(call.function) != std::string_view::npos);
}

String logic(Operands& call) {
  int true_ones = 0;
  for (int i = 0; i < call.words.size(); ++i) true_ones += call.truth(i);
  const bool result = call.function.ends_with("and") ? true_ones == call.words.size() : true_ones > 0;
  return String(result != call.function.starts_with('n'));
}

String choose(Operands& call) {
  return call.truth(0) ? call.words[1] : call.words.size() > 2 ? call.words[2] : String();
}

String membership(Operands& call) {
  for (int i = 1; i < call.words.size(); ++i)
    if (cp_unquote(call.words[i]) == cp_unquote(call.words[0])) return String(true);
  return String(false);
}

String draw_random(Operands& call) {
  const int count = call.words.size();
  const Number low = count == 2 ? call.number(0) : 0;
  const Number high = count ? call.number(count - 1) - (count == 1) : CLICK_RAND_MAX;
  if (low < 0 || high < low || high > UINT32_MAX) return call.fail("the range is empty or too large");
  return String(click_random(static_cast<uint32_t>(low), static_cast<uint32_t>(high)));
}

String handlers_exist(Operands& call) {
  for (const String& name : call.words) {
    HandlerCall handler(name);
    if ((call.function == "readable" ? handler.initialize_read(call.script)
                                     : handler.initialize_write(call.script)) < 0)
      return String(false);
  }
  return String(true);
}

/// `conversion` is all of one, such as "%05x".
String format_operand(Operands& call, const String& conversion, int index) {
  const char type = conversion.back();
  if (conversion.length() > 8 || !strchr("diuxXoeEfFgGs", type))
    return call.fail("bad conversion '" + conversion + "'");
  if (index >= call.words.size()) return call.fail("too few operands for the format");
  if (type == 's') return ErrorHandler::xformat(conversion.c_str(), cp_unquote(call.words[index]).c_str());
  const Number value = call.number(index);
  if (strchr("eEfFgG", type)) return ErrorHandler::xformat(conversion.c_str(), static_cast<double>(value));
  if (value < INT64_MIN || value > UINT64_MAX)
    return call.fail("'" + call.words[index] + "' is out of range");
  return ErrorHandler::xformat((conversion.substring(0, -1) + "ll" + type).c_str(),
                               static_cast<long long>(static_cast<__int128>(value)));
}

String format_text(Operands& call) {
  const String format = cp_unquote(call.words[0]);
  String result;
  int operand = 0;
  for (int at = 0; at < format.length(); ++at) {
    if (format[at] != '%' || format[at + 1] == '%') {
      result += format[at];
      at += format[at] == '%';
      continue;
    }
    const int start =
        std::exchange(at, at + 1 + static_cast<int>(strspn(&format[at + 1], "#- +.0123456789")));
    result += format_operand(call, format.substring(start, at + 1 - start), ++operand);
  }
  return result;
}

String swap_bytes(Operands& call) {
  uint32_t value = 0;
  if (!IntArg().parse(call.words[0], value))
    return call.fail("expected an integer, not '" + call.words[0] + "'");
  return String(call.function.ends_with('s') ? uint32_t{htons(value)} : htonl(value));
}

String file_contents(Operands& call) {
  String path;
  const auto file =
      FilenameArg::parse(call.words[0], path, call.errh) ? read_source(path, call.errh) : std::nullopt;
  call.failed = !file;
  if (!file) return {};
  if (file->text.length() > limits::source_bytes)
    return call.fail(path + " is larger than " + String(limits::source_bytes >> 20) + " MiB");
  return call.function == "catq" ? cp_quote(file->text) : file->text;
}

String send_signal(Operands& call) {
  int signal = 0;
  call.failed = !SignalArg::parse(call.words[0], signal, call.errh);
  for (int i = 1; i < call.words.size() && !call.failed; ++i) {
    // Zero and negative numbers would mean whole groups of processes.
    if (pid_t process = 0; !BoundedIntArg(1, INT32_MAX).parse(call.words[i], process))
      call.fail("expected a process ID, not '" + call.words[i] + "'");
    else if (kill(process, signal) < 0)
      call.fail(call.words[i] + ": " + strerror(errno));
  }
  return {};
}

struct ScriptFunction {
  const char* names;
  int fewest, most;
  String (*run)(Operands&);
  int flags = 0;
};
constexpr int any_number = INT32_MAX;
constexpr ScriptFunction script_functions[] = {
    {"add sub mul div idiv min max", 1, any_number, arithmetic},
    {"mod rem", 2, 2, arithmetic},
    {"neg abs", 1, 1, arithmetic},
    {"eq ne lt gt le ge", 2, 2, comparison},
    {"and or nand nor", 0, any_number, logic},
    {"not", 1, 1, logic},
    {"if", 2, 3, choose},
    {"in", 1, any_number, membership},
    {"random", 0, 2, draw_random, f_read_has_effects},
    {"readable writable", 1, any_number, handlers_exist, f_read_has_effects},
    {"sprintf", 1, any_number, format_text},
    {"length", 0, any_number, [](Operands& call) { return String(call.text.length()); }},
    {"unquote", 0, any_number, [](Operands& call) { return cp_unquote(call.text); }},
    {"first", 0, any_number, [](Operands& call) { return call.words.empty() ? String() : call.words[0]; }},
    {"htons htonl ntohs ntohl", 1, 1, swap_bytes},
    {"cat catq", 1, 1, file_contents, Handler::f_read_private},
    {"kill", 2, any_number, send_signal, Handler::f_read_private},
    {"now", 0, 0, [](Operands&) { return Timestamp::now().unparse(); }},
};

int call_function(int, String& data, Element* script, const Handler* handler, ErrorHandler* errh) {
  const auto& function = *static_cast<const ScriptFunction*>(handler->read_user_data());
  Operands call{handler->name().view(), data, script, errh};
  cp_spacevec(data, call.words);
  const int count = call.words.size();
  data = count < function.fewest ? call.fail("too few operands")
         : count > function.most ? call.fail("too many operands")
                                 : function.run(call);
  return call.failed ? ErrorHandler::error_result : 0;
}

}  // namespace

void add_script_functions(Element* script) {
  for (const ScriptFunction& function : script_functions)
    for (String names = function.names; const String name = cp_shift_spacevec(names);)
      script->set_handler(name, Handler::f_read | Handler::f_read_param | function.flags, call_function,
                          &function);
}

}  // namespace flowkeel::driver
