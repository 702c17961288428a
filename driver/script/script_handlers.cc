// The handlers that run a Script and reach its variables.
#include <click/args.hh>
#include <click/router.hh>

#include "driver/runtime/handler_effects.hh"
#include "driver/script/script.hh"
#include "driver/script/script_functions.hh"

namespace flowkeel::driver {
namespace {

constexpr int call_flags = Handler::f_read | Handler::f_read_param | Handler::f_write | f_read_has_effects;
/// A PROXY script keeps a handler for each name that it has been asked for.
constexpr int most_script_handlers = 4096;

}  // namespace

int Script::call_handler(int operation, String& data, Element* script, const Handler* handler,
                         ErrorHandler* errh) {
  return as_script(script).call(handler->name(), operation == Handler::f_write, data, errh);
}

void Script::add_handlers() {
  add_script_functions(this);
  add_variable_handlers();
  set_handler("run", call_flags, call_handler);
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
  if (_type != Type::proxy) return;
  const auto add_proxy = [](const String& name, Element* e, void*, ErrorHandler*) {
    if (Router::handlers(e).size() >= most_script_handlers) return -ENOSPC;
    e->set_handler(name, call_flags, call_handler);
    return 0;
  };
  add_write_handler("*", add_proxy, 0, Handler::f_write_private);
}

void Script::add_variable_handlers() {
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
  set_handler("shift", Handler::f_read | Handler::f_read_param | f_read_has_effects,
              [](int, String& data, Element* e, const Handler*, ErrorHandler* errh) {
                const String name = data ? cp_uncomment(data) : "args";
                const auto variable = as_script(e)._variables.find(name);
                if (variable == as_script(e)._variables.end())
                  return errh->error("no variable named '%s'", name.c_str());
                data = cp_shift_spacevec(variable->second);
                return 0;
              });
  for (const Instruction& instruction : _program)
    if (instruction.operation == Operation::export_)
      add_data_handlers(instruction.name, Handler::f_read, &_variables[instruction.name]);
}

}  // namespace flowkeel::driver
