#include "elements/functions/monitor.hh"

namespace flowkeel {

int Monitor::configure(Vector<String>& conf, ErrorHandler* errh) {
  Millis timeout = FlowMeter().timeout;
  Args args(conf, this, errh);
  if (read_capacity(args, "CAPACITY").read("TIMEOUT", TimeoutArg(), timeout).complete() < 0) return -1;
  make_cores(true, [&](FlowMeter& core, unsigned shard) {
    core.timeout = timeout;
    _state.declare("flows", core.flows, shard);
    _state.declare("packets", core.packets, shard);
    _state.declare("bytes", core.bytes, shard);
  });
  return 0;
}

std::string Monitor::flows() const {
  std::string text;
  auto list = [&](const FlowMeter::Usage& usage) {
    text += to_string(usage.flow);
    for (uint64_t number : {usage.packets[0], usage.bytes[0], usage.packets[1], usage.bytes[1]}) {
      text.append(" ").append(std::to_string(number));
    }
    text += "\n";
  };
  for (const auto& core : _cores) core->flows.for_each(list);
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
