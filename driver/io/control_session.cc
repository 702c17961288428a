#include "driver/io/control_session.hh"

#include <click/args.hh>

#include "driver/runtime/handler_effects.hh"

namespace flowkeel::driver {
namespace {

enum ReplyCode {
  reply_ok = 200,
  reply_warnings = 220,
  reply_syntax_error = 500,
  reply_unimplemented = 501,
  reply_no_element = 510,
  reply_no_handler = 511,
  reply_handler_error = 520,
  reply_denied = 530,
};

class CollectedMessages final : public ErrorHandler {
 public:
  String lines;

 private:
  void deliver(Level level, const String& landmark, const String& text) override {
    lines += "\n" + (landmark ? landmark + ": " : String()) + (level == el_warning ? "warning: " : "") +
             text.trim_space();
  }
};

/// Removes the first word and the blanks around it. The rest is a handler's own text, comments and all.
String shift_command_word(String& line) {
  constexpr char blanks[] = " \t";
  const std::string_view text = line.view();
  const size_t start = std::min(text.find_first_not_of(blanks), text.size());
  const size_t end = std::min(text.find_first_of(blanks, start), text.size());
  String word(text.substr(start, end - start));
  line = String(text.substr(std::min(text.find_first_not_of(blanks, end), text.size())));
  return word;
}

/// Merely looking up a name that an element lacks calls its `*` handler.
bool would_make_handler(const Element* element, const String& name) {
  bool has_maker = false;
  for (const Handler* handler : Router::handlers(element)) {
    if (handler->name() == name) return false;
    has_maker |= handler->name() == "*";
  }
  return has_maker;
}

String in_quotes(const String& name) { return "'" + name.substring(0, 200).printable() + "'"; }

}  // namespace

ControlSession::ControlSession(Router* router, bool read_only)
    : _router(router), _read_only(read_only), _output("Click::ControlSocket/1.3\r\n") {}

void ControlSession::receive(std::string_view bytes) {
  _input.erase(0, std::exchange(_taken, 0));
  _input += bytes;
}

void ControlSession::sent(size_t count) {
  _sent += count;
  if (_sent < _output.size()) return;
  _output.clear();
  _sent = 0;
}

bool ControlSession::step() {
  if (_finished) return false;
  // The LF of a CRLF may arrive on its own.
  if (_taken < _input.size() && std::exchange(_after_cr, false) && _input[_taken] == '\n') ++_taken;

  if (_pending && _pending->length) {
    if (const size_t length = *_pending->length; _input.size() - _taken >= length) {
      call(_pending->write, _pending->handler, String(std::string_view(_input).substr(_taken, length)));
      _taken += length;
      _pending.reset();
      return true;
    }
  } else if (const std::optional<String> line = take_line()) {
    _pending ? continue_until(*line) : run_command(*line);
    return true;
  }
  if (_input_ended && _pending && !_finished) refuse("Not enough data");
  _finished |= _input_ended;
  return false;
}

std::optional<String> ControlSession::take_line() {
  const std::string_view rest = std::string_view(_input).substr(_taken);
  const size_t length = _scanned = std::min(rest.find_first_of("\r\n", _scanned), rest.size());
  if (length > longest_line) {
    refuse("Line longer than " + String(longest_line) + " bytes");
    return std::nullopt;
  }
  const bool terminated = length < rest.size();
  if (!terminated && (!_input_ended || rest.empty())) return std::nullopt;
  _after_cr = terminated && rest[length] == '\r';
  _taken += length + terminated;
  _scanned = 0;
  return String(rest.substr(0, length));
}

void ControlSession::run_command(String line) {
  const String command = shift_command_word(line).upper();
  if (!command) return;
  if (command == "QUIT" || command == "CLOSE") {
    _finished = true;
    return reply(reply_ok, "Goodbye!");
  }

  const bool check = command.starts_with("CHECK");
  const String verb = check ? command.substring(5) : command;
  const bool write = verb.starts_with("WRITE");
  const String form = verb.substring(write ? 5 : 4);
  if (!(write || verb.starts_with("READ")) || (form && (check || (form != "DATA" && form != "UNTIL"))))
    return reply(reply_unimplemented, "Command " + in_quotes(command) + " unimplemented");

  const String handler = shift_command_word(line);
  line = line.trim_space();
  if (!handler || (check && line)) return reply(reply_syntax_error, "Wrong number of arguments");
  if (check) {
    if (find(handler, write))
      reply(reply_ok, (write ? "Write handler " : "Read handler ") + in_quotes(handler) + " OK");
  } else if (!form) {
    call(write, handler, line);
  } else if (form == "UNTIL") {
    _pending = {write, handler, std::nullopt, line};
  } else if (size_t length = 0; !IntArg(10).parse(line, length)) {
    reply(reply_syntax_error, "Syntax error in " + in_quotes(command) + ": expected a handler and a length");
  } else if (length > most_data) {
    refuse("More than " + String(most_data) + " bytes of data");
  } else {
    _pending = {write, handler, length};
  }
}

void ControlSession::continue_until(const String& line) {
  if (line.trim_space() == _pending->terminator) {
    call(_pending->write, _pending->handler, _pending->data);
    _pending.reset();
    return;
  }
  _pending->data += line + "\n";
  if (size_t(_pending->data.length()) > most_data)
    refuse("More than " + String(most_data) + " bytes of data");
}

std::optional<ControlSession::Target> ControlSession::find(const String& name, bool write) {
  const int dot = name.find_left('.');
  Element* element = _router->root_element();
  if (dot > 0) {
    const String element_name = name.substring(0, dot);
    int number = 0;
    element = BoundedIntArg(1, _router->nelements(), 10).parse(element_name, number)
                  ? _router->element(number - 1)
                  : _router->find(element_name);
    if (!element) {
      reply(reply_no_element, "No element named " + in_quotes(element_name));
      return std::nullopt;
    }
  }
  const String handler_name = name.substring(dot + 1);
  if (_read_only && would_make_handler(element, handler_name)) {
    reply(reply_denied, "Permission denied for " + in_quotes(name));
    return std::nullopt;
  }
  const Handler* handler = Router::handler(element, handler_name);
  if (!handler || (!handler->read_visible() && !handler->write_visible()))
    reply(reply_no_handler, "No handler named " + in_quotes(name));
  else if (!(write ? handler->write_visible() : handler->read_visible()))
    reply(reply_denied, "Handler " + in_quotes(name) + (write ? " read-only" : " write-only"));
  else if (_read_only && (write || handler->flags() & f_read_has_effects))
    reply(reply_denied, "Permission denied for " + in_quotes(name));
  else
    return Target{element, handler};
  return std::nullopt;
}

void ControlSession::call(bool write, const String& name, const String& data) {
  const std::optional<Target> target = find(name, write);
  if (!target) return;
  CollectedMessages messages;
  String result;
  int status = 0;
  if (write)
    status = target->handler->call_write(data, target->element, &messages);
  else
    result = target->handler->call_read(target->element, data, &messages);

  const String subject = (write ? "Write handler " : "Read handler ") + in_quotes(name);
  if (status < 0 || messages.nerrors())
    return reply(reply_handler_error, subject + (messages.lines ? " error:" : " error") + messages.lines);
  if (messages.lines)
    reply(reply_warnings, subject + " OK with warnings:" + messages.lines);
  else
    reply(reply_ok, subject + " OK");
  if (!write) _output += ("DATA " + String(result.length()) + "\r\n" + result).view();
}

void ControlSession::reply(int code, const String& lines) {
  for (std::string_view rest = lines.view();;) {
    const size_t end = rest.find_first_of("\r\n");
    const bool last = end == std::string_view::npos;
    _output += (String(code) + (last ? ' ' : '-') + String(rest.substr(0, end)) + "\r\n").view();
    if (last) return;
    rest.remove_prefix(end + 1);
  }
}

// After this the stream cannot be followed, so the session ends.
void ControlSession::refuse(const String& reason) {
  reply(reply_syntax_error, reason);
  _finished = true;
}

}  // namespace flowkeel::driver
