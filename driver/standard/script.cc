#include "driver/standard/script.hh"

#include <unistd.h>

#include <click/args.hh>
#include <click/handlercall.hh>
#include <click/master.hh>

#include "driver/api/characters.hh"
#include "driver/standard/script_functions.hh"

namespace flowkeel::driver {
namespace {

constexpr int most_jumps = 1000;

class DriverManager final : public Script {
 public:
  DriverManager() { _type = Type::driver; }
  const char* class_name() const override { return "DriverManager"; }
};

Script& as_script(Element* element) { return *static_cast<Script*>(element); }

}  // namespace

EXPORT_ELEMENT(Script)
EXPORT_ELEMENT(DriverManager)

int Script::configure(Vector<String>& conf, ErrorHandler* errh) {
  String type;
  if (Args(this, errh).bind(conf).read("TYPE", AnyArg(), type).consume() < 0) return -1;
  if (type && type != "ACTIVE" && type != "PASSIVE" && type != "DRIVER")
    return errh->error("TYPE %s is not supported; use ACTIVE, PASSIVE or DRIVER", type.c_str());
  if (type) _type = type == "ACTIVE" ? Type::active : type == "PASSIVE" ? Type::passive : Type::driver;

  if (conf.empty() && _type == Type::driver) conf.push_back("pause");
  for (const String& text : conf)
    if (text && parse_instruction(text, errh) < 0) return -1;
  for (const Instruction& instruction : _program)
    if (instruction.operation == Operation::jump && !has_label(instruction.name))
      return errh->error("goto: there is no label '%s'", instruction.name.c_str());
  return 0;
}

int Script::parse_instruction(String text, ErrorHandler* errh) {
  using enum Operation;
  static const std::map<String, Operation> operations = {
      {"set", set},     {"init", init},      {"export", export_},  {"print", print},     {"printn", printn},
      {"read", read},   {"write", write},    {"return", return_},  {"error", error},     {"wait", wait},
      {"pause", pause}, {"wait_time", wait}, {"wait_stop", pause}, {"wait_step", pause}, {"label", label},
      {"goto", jump},   {"loop", jump},      {"end", end},         {"exit", end},        {"stop", stop}};

  const String word = cp_shift_spacevec(text);
  const bool unquote = word.back() == 'q';
  const auto found = operations.find(unquote ? word.substring(0, -1) : word);
  if (found == operations.end()) return errh->error("unknown or unsupported instruction '%s'", word.c_str());
  const Operation operation = found->second == wait && !text ? pause : found->second;

  const bool named =
      operation == set || operation == init || operation == export_ || operation == label || word == "goto";
  const String name = named ? cp_shift_spacevec(text) : word;
  if (!name) return errh->error("'%s' needs a name", word.c_str());
  if ((operation == read || operation == write) && !text)
    return errh->error("'%s' needs a handler", word.c_str());
  if (Timestamp time; operation == wait && text.find_left('$') < 0 && !TimestampArg().parse(text, time, errh))
    return -1;
  if (operation == label && !_labels.emplace(name, _program.size()).second)
    return errh->error("label '%s' is defined twice", name.c_str());
  _program.push_back({operation, unquote, name, text});
  return 0;
}

bool Script::has_label(const String& label) const {
  for (const char* predefined : {"loop", "begin", "end", "exit", "stop", "error"})
    if (label == predefined) return true;
  return _labels.contains(label);
}

void Script::add_handlers() {
  add_script_functions(this);
  set_handler("run", Handler::f_read | Handler::f_read_param | Handler::f_write,
              [](int, String& data, Element* e, const Handler*, ErrorHandler* errh) {
                return as_script(e).call(data, errh);
              });
  set_handler("get", Handler::f_read | Handler::f_read_param,
              [](int, String& data, Element* e, const Handler*, ErrorHandler* errh) {
                const auto value = as_script(e).lookup(data);
                if (!value) return errh->error("no variable named '%s'", data.c_str());
                data = *value;
                return 0;
              });
  add_write_handler("set", [](const String& text, Element* e, void*, ErrorHandler* errh) {
    String variable, value;
    if (!cp_keyword(text, &variable, &value)) return errh->error("expected a variable's name and a value");
    as_script(e)._variables[variable] = value;
    return 0;
  });
  add_write_handler("step", [](const String& text, Element* e, void*, ErrorHandler* errh) {
    int steps = 1;
    if (Args(e, errh).push_back_words(text).read_p("COUNT", BoundedIntArg(0, most_jumps), steps).complete() <
        0)
      return -1;
    while (steps--) as_script(e).step();
    return 0;
  });
  add_write_handler("goto", [](const String& text, Element* e, void*, ErrorHandler* errh) {
    Script& script = as_script(e);
    const String label = cp_uncomment(text);
    if (!script.has_label(label)) return errh->error("there is no label '%s'", label.c_str());
    script._ended = false;
    script.jump(label);
    script.run(errh);
    return 0;
  });
  for (const Instruction& instruction : _program)
    if (instruction.operation == Operation::export_)
      add_data_handlers(instruction.name, Handler::f_read, &_variables[instruction.name]);
}

int Script::initialize(ErrorHandler* errh) {
  _errh = errh;
  for (const Instruction& instruction : _program)
    if (instruction.operation == Operation::init || instruction.operation == Operation::export_)
      _variables[instruction.name] = text_of(instruction.text, instruction.unquote);
  _errh = nullptr;

  _timer.initialize(this);
  if (_type == Type::passive) return 0;
  _steps_awaited = 1;
  _timer.schedule_now();
  if (_type == Type::driver)
    router()->add_stop_hook(this, [](Element* e) {
      if (as_script(e)._ended) return false;
      as_script(e).step();
      return true;
    });
  return errh->nerrors() ? -1 : 0;
}

void Script::run_timer(Timer*) {
  // With other threads paused, what the script reads and writes up to its next wait is one consistent state.
  const Master::Exclusive exclusive(master());
  if (!_timer.scheduled()) step();
}

void Script::step() {
  if (_steps_awaited > 0 && --_steps_awaited == 0) run(ErrorHandler::default_handler());
}

int Script::call(String& data, ErrorHandler* errh) {
  if (_running) return errh->error("%s cannot run itself", name().c_str());
  const int errors = errh->nerrors();
  _variables["args"] = data;
  _next = 0;
  _ended = false;
  run(errh);
  data = std::exchange(_result, {});
  return errh->nerrors() > errors ? -1 : 0;
}

void Script::run(ErrorHandler* errh) {
  if (std::exchange(_running, true)) return;
  PrefixErrorHandler own(errh, declaration() + ": ", landmark());
  _errh = &own;
  _timer.unschedule();
  _steps_awaited = _jumps = 0;
  while (!_ended && !_steps_awaited) {
    if (_jumps > most_jumps) own.error("ended after %d jumps without a wait", most_jumps);
    if (_jumps > most_jumps || _next == _program.size())
      _ended = true;
    else
      execute(_program[_next++]);
  }
  if (_ended && _type == Type::driver) master()->stop();
  _errh = nullptr;
  _running = false;
}

void Script::execute(const Instruction& instruction) {
  const auto text = [&] { return text_of(instruction.text, instruction.unquote); };
  switch (instruction.operation) {
    case Operation::set:
      _variables[instruction.name] = text();
      break;
    case Operation::print:
    case Operation::printn:
      return print(instruction);
    case Operation::read:
      return report(text());
    case Operation::write:
      _variables["?"] = String(HandlerCall::call_write(qualify(text()), this, _errh));
      break;
    case Operation::wait:
    case Operation::pause:
      return block(instruction);
    case Operation::jump:
      if (bool taken = true; !instruction.text || BoolArg::parse(text(), taken, _errh))
        if (taken) jump(instruction.name);
      break;
    case Operation::return_:
      _result = text();
      return jump("end");
    case Operation::error:
      _errh->error("%s", instruction.text ? text().c_str() : "error");
      [[fallthrough]];
    case Operation::end:
      _ended = true;
      break;
    case Operation::stop:
      _ended = true;
      if (_type != Type::driver) router()->please_stop_driver();
      break;
    default:
      break;
  }
}

void Script::jump(const String& label) {
  ++_jumps;
  if (const auto found = _labels.find(label); found != _labels.end()) {
    _next = found->second;
    return;
  }
  _next = label == "loop" || label == "begin" ? 0 : _program.size();
  if (label == "stop" && _type != Type::driver) router()->please_stop_driver();
  if (label == "error" && _errh) _errh->error("error");
}

void Script::block(const Instruction& instruction) {
  const String text = text_of(instruction.text, false);
  if (Timestamp delay; instruction.operation == Operation::pause) {
    _steps_awaited = 1;
    if (text) BoundedIntArg(0, INT32_MAX).parse(text, _steps_awaited, _errh);
  } else if (TimestampArg().parse(text, delay, _errh)) {
    _steps_awaited = 1;
    _timer.schedule_after(delay);
  }
}

void Script::report(const String& description) {
  HandlerCall call(qualify(description));
  const int errors = _errh->nerrors();
  call.initialize_read(this, _errh);
  const String value = call.call_read(_errh);
  if (_errh->nerrors() > errors) return;
  const String& owner = call.element()->name();
  click_chatter("%s%s%s:\n%s\n", owner.c_str(), owner ? "." : "", call.handler()->name().c_str(),
                value.c_str());
}

void Script::print(const Instruction& instruction) {
  String text = instruction.text, path;
  const bool append = text.starts_with(">>");
  if (text.starts_with(">")) {
    text = text.substring(append ? 2 : 1);
    path = text_of(cp_shift_spacevec(text), true);
  }
  const bool is_handler = text && (is_letter(text[0]) || text[0] == '@' || text[0] == '_');
  const int errors = _errh->nerrors();
  text = text_of(text, !is_handler);
  if (is_handler) text = HandlerCall::call_read(qualify(text), this, _errh);
  if (is_handler && instruction.unquote) text = cp_unquote(text);
  if (_errh->nerrors() > errors) return;
  if (instruction.operation == Operation::print && (!text || text.back() != '\n')) text += '\n';

  FILE* file = path && path != "-" ? fopen(path.c_str(), append ? "ae" : "we") : stdout;
  if (file) fwrite(text.data(), 1, text.length(), file);
  if (!file || (file == stdout ? fflush(file) : fclose(file)) != 0)
    _errh->error("%s: %s", path ? path.c_str() : "standard output", strerror(errno));
}

String Script::text_of(const String& text, bool unquote) {
  const auto expanded = expand(text);
  if (!expanded) {
    _errh->error("variables expand too far or are nested too deep");
    return String();
  }
  return unquote ? cp_unquote(*expanded) : *expanded;
}

// A bare handler name is this script's if it has one, and otherwise global.
String Script::qualify(const String& call) const {
  String rest = call;
  const String handler = cp_shift_spacevec(rest);
  return Router::handler(this, handler)
             ? name().substring(name().find_right('/') + 1) + "." + handler + " " + rest
             : call;
}

std::optional<String> Script::lookup(const String& name) {
  if (const auto found = _variables.find(name); found != _variables.end()) return found->second;
  if (name == "$") return String(getpid());
  int position = 0;
  if (name != "#" && !BoundedIntArg(1, INT32_MAX, 10).parse(name, position)) return std::nullopt;
  Vector<String> operands;
  cp_spacevec(lookup("args").value_or(String()), operands);
  if (name == "#") return String(operands.size());
  return position <= operands.size() ? operands[position - 1] : String();
}

std::optional<String> Script::evaluate(const String& expression) {
  return HandlerCall::call_read(qualify(expression), this, _errh);
}

}  // namespace flowkeel::driver
