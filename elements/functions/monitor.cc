#include "elements/functions/monitor.hh"

namespace flowkeel {

int Monitor::configure(Vector<String>& conf, ErrorHandler* errh) {
  Args args(conf, this, errh);
  if (read_capacity(args, "CAPACITY").read("TIMEOUT", TimeoutArg(), _meter.timeout).complete() < 0) return -1;
  open_state();
  _state.declare("flows", _meter.flows);
  _state.declare("packets", _meter.packets);
  _state.declare("bytes", _meter.bytes);
  return 0;
}

std::string Monitor::flows() const {
  std::string text;
  _meter.flows.for_each([&](const FlowMeter::Usage& usage) {
    text += to_string(usage.flow);
    for (uint64_t number : {usage.packets[0], usage.bytes[0], usage.packets[1], usage.bytes[1]}) {
      text.append(" ").append(std::to_string(number));
    }
    text += "\n";
  });
  return text;
}

void Monitor::add_handlers() {
  FunctionElement::add_handlers();
  add_reader<Monitor, &Monitor::packets>("packets");
  add_reader<Monitor, &Monitor::bytes>("bytes");
  add_reader<Monitor, &Monitor::count>("count");
  add_reader<Monitor, &Monitor::untracked>("untracked");
  add_reader<Monitor, &Monitor::memory>("memory");
  add_reader<Monitor, &Monitor::flows>("flows");
}

EXPORT_ELEMENT(Monitor)

}  // namespace flowkeel
