#include "driver/script/script.hh"

#include <unistd.h>

#include <click/args.hh>
#include <click/handlercall.hh>
#include <click/master.hh>

#include "driver/api/characters.hh"
#include "driver/language/graph.hh"

namespace flowkeel::driver {
namespace {

class DriverManager final : public Script {
 public:
  DriverManager() { _type = Type::driver; }
  const char* class_name() const override { return "DriverManager"; }
};

}  // namespace

EXPORT_ELEMENT(Script)
EXPORT_ELEMENT(DriverManager)

int Script::configure(Vector<String>& conf, ErrorHandler* errh) {
  String type;
  if (Args(this, errh).bind(conf).read("TYPE", AnyArg(), type).consume() < 0) return -1;
  if (!type && (ninputs() || noutputs())) _type = Type::packet;
  if (type && parse_type(type, errh) < 0) return -1;
  if (_type == Type::packet && !ninputs()) return errh->error("a PACKET script needs an input");
  if (_type != Type::packet && (ninputs() || noutputs()))
    return errh->error("only a PACKET script has ports");

  if (conf.empty() && _type == Type::driver) conf.push_back("pause");
  for (const String& text : conf)
    if (text && parse_instruction(text, errh) < 0) return -1;
  for (const Instruction& instruction : _program)
    if (instruction.operation == Operation::jump && !has_label(instruction.name))
      return errh->error("goto: there is no label '%s'", instruction.name.c_str());
  return 0;
}

int Script::parse_type(String text, ErrorHandler* errh) {
  static const std::map<String, Type> types = {{"ACTIVE", Type::active}, {"PASSIVE", Type::passive},
                                               {"PACKET", Type::packet}, {"PROXY", Type::proxy},
                                               {"SIGNAL", Type::signal}, {"DRIVER", Type::driver}};
  const String word = cp_shift_spacevec(text);
  const auto found = types.find(word);
  if (found == types.end())
    return errh->error("TYPE: expected ACTIVE, PASSIVE, PACKET, PROXY, SIGNAL or DRIVER, not '%.80s'",
                       word.c_str());
  _type = found->second;
  if ((_type == Type::signal) != bool(text))
    return errh->error("TYPE %s takes %s", word.c_str(), text ? "nothing after it" : "the names of signals");
  while (text)
    if (!SignalArg::parse(cp_shift_spacevec(text), _signals.emplace_back(), errh)) return -1;
  return 0;
}

int Script::parse_instruction(String text, ErrorHandler* errh) {
  using enum Operation;
  static const std::map<String, Operation> operations = {
      {"set", set},     {"init", init},      {"export", export_},  {"print", print},     {"printn", printn},
      {"read", read},   {"write", write},    {"return", return_},  {"error", error},     {"wait", wait},
      {"pause", pause}, {"wait_time", wait}, {"wait_stop", pause}, {"wait_step", pause}, {"label", label},
      {"goto", jump},   {"loop", jump},      {"end", end},         {"exit", exit},       {"wait_for", wait},
      {"stop", stop}};

  const String word = cp_shift_spacevec(text);
  if (word == "save" || word == "append") {
    const String handler = cp_shift_spacevec(text);
    if (!handler) return errh->error("'%s' needs a handler and a file", word.c_str());
    return parse_instruction((word == "save" ? "print >" : "print >>") + (text ? text : "-") + " " + handler,
                             errh);
  }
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

int Script::initialize(ErrorHandler* errh) {
  _errh = errh;
  for (const Instruction& instruction : _program)
    if (instruction.operation == Operation::init || instruction.operation == Operation::export_)
      _variables[instruction.name] = text_of(instruction.text, instruction.unquote);
  _errh = nullptr;

  _timer.initialize(this);
  for (const int signal : _signals)
    if (!_signal_watch.add(signal))
      return errh->error("cannot handle signal %d: %s", signal, strerror(errno));
  if (_type == Type::signal) add_select(_signal_watch.fd(), SELECT_READ);
  if (_type != Type::active && _type != Type::driver) return errh->nerrors() ? -1 : 0;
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

void Script::selected(int, int) {
  const Master::Exclusive exclusive(master());
  // Signals that come during a wait do not start the script again.
  if (_signal_watch.take() && !_steps_awaited) start(ErrorHandler::default_handler());
}

int Script::route(int input) {
  const Master::Exclusive exclusive(master());
  if (_running) return -1;
  _variables["input"] = String(input);
  start(ErrorHandler::default_handler());
  int output = _result || _exited ? -1 : 0;
  if (_result) IntArg().parse(_result, output);
  return output;
}

void Script::push(int port, Packet* packet) { checked_output_push(route(port), packet); }

Packet* Script::pull(int) {
  Packet* packet = input(0).pull();
  const int output = packet ? route(0) : 0;
  if (output == 0) return packet;
  checked_output_push(output, packet);
  return nullptr;
}

void Script::start(ErrorHandler* errh) {
  _next = 0;
  _ended = _exited = false;
  _result = {};
  run(errh);
}

int Script::call(const String& handler, bool write, String& data, ErrorHandler* errh) {
  if (_running) return errh->error("%s cannot run itself", name().c_str());
  const int errors = errh->nerrors();
  _variables["0"] = handler;
  _variables["args"] = data;
  if (_type == Type::proxy) _variables["write"] = String(write);
  start(errh);
  data = _result;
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
  if (_exited) _signal_watch.stop();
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
      _variables["?"] = String(HandlerCall::call_write(text(), this, _errh));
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
    case Operation::exit:
      _exited = true;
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
  _exited = label == "exit" || label == "error";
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
  HandlerCall call(description);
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
  text = text_of(text, !is_handler, !is_handler && !instruction.unquote);
  if (is_handler) text = HandlerCall::call_read(text, this, _errh);
  if (is_handler && instruction.unquote) text = cp_unquote(text);
  if (_errh->nerrors() > errors) return;
  if (instruction.operation == Operation::print && (!text || text.back() != '\n')) text += '\n';

  FILE* file = path && path != "-" ? fopen(path.c_str(), append ? "ae" : "we") : stdout;
  if (file) fwrite(text.data(), 1, text.length(), file);
  if (!file || (file == stdout ? fflush(file) : fclose(file)) != 0)
    _errh->error("%s: %s", path ? path.c_str() : "standard output", strerror(errno));
}

String Script::text_of(const String& text, bool unquote, bool keep_values) {
  _expansion_budget = limits::expanded_bytes;
  const auto expanded = keep_values ? expand_quoting(text) : expand(text);
  if (!expanded) {
    _errh->error("variables expand too far or are nested too deep");
    return String();
  }
  return unquote ? cp_unquote(*expanded) : *expanded;
}

std::optional<String> Script::lookup(const String& name, int) {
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
  return HandlerCall::call_read(expression, this, _errh);
}

}  // namespace flowkeel::driver
