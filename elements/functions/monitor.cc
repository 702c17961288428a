#include "elements/functions/monitor.hh"

#include <click/confparse.hh>

namespace flowkeel {
namespace {

const auto describe_usage = [](const auto& usage, flows::Row& row) {
  row.set_key(usage.flow);
  row.counts = {usage.packets, usage.bytes, usage.tcp_flags, usage.first, usage.last};
  if (usage.closed()) row.state = "closed";
};

}  // namespace

int Monitor::read(Vector<String>& conf, Settings& settings, ErrorHandler* errh) {
  Args args(conf, this, errh);
  bool has_capacity6 = false;
  args.read("CAPACITY", BoundedIntArg(1U, kLargestTable), settings.capacity)
      .read("CAPACITY6", BoundedIntArg(0U, kLargestTable), settings.capacity6)
      .read_status(has_capacity6)
      .read("TIMEOUT", TimeoutArg(), settings.timeouts.remembered)
      .read("IDLE_TIMEOUT", TimeoutArg(), settings.timeouts.idle)
      .read("ACTIVE_TIMEOUT", TimeoutArg(), settings.timeouts.active);
  if (settings.exporter.read(args).complete() < 0) return -1;
  if (!has_capacity6) settings.capacity6 = std::min(settings.capacity, 1U << 16);
  return 0;
}

int Monitor::apply(const Settings& settings, ErrorHandler* errh) {
  if (_exporter.apply(settings.exporter, errh) < 0) return -1;
  for (const auto& core : _cores) core->timeouts = settings.timeouts;
  return 0;
}

int Monitor::configure(Vector<String>& conf, ErrorHandler* errh) {
  Settings settings;
  if (read(conf, settings, errh) < 0) return -1;
  _capacity = settings.capacity;
  _ipv6_capacity = settings.capacity6;
  make_cores(true, [&](FlowMeter& core, unsigned shard) {
    core.wall_clock = Exporter::wall_clock;
    _state.declare("flows", core.flows, shard);
    _state.declare("flows6", core.flows6, shard);
    _state.declare("packets", core.packets, shard);
    _state.declare("bytes", core.bytes, shard);
    _exporter.declare(core.reporter, shard);
    offer_flows(shard, core.flows, describe_usage);
    offer_flows(shard, core.flows6, describe_usage);
  });
  return apply(settings, errh);
}

bool Monitor::allocate(size_t part, uint32_t capacity) {
  uint32_t share = (_ipv6_capacity + _cores.size() - 1) / _cores.size();
  return _cores[part]->flows.allocate(capacity) && (share == 0 || _cores[part]->flows6.allocate(share));
}

int Monitor::initialize(ErrorHandler* errh) {
  _exporter.initialize(this);
  return FunctionElement::initialize(errh);
}

// In a chain, the counts live on in the other nodes.
void Monitor::cleanup(CleanupStage stage) {
  if (stage < CLEANUP_ROUTER_INITIALIZED || _state.claimed()) return;
  for (const auto& core : _cores) core->report_all([&] { _exporter.flush(); });
}

int Monitor::reload(const String& text, Element* element, void*, ErrorHandler* errh) {
  auto* self = static_cast<Monitor*>(element);
  Vector<String> conf;
  cp_argvec(text, conf);
  Settings settings;
  if (self->read(conf, settings, errh) < 0) return -1;
  if (settings.capacity != self->_capacity) return errh->error("CAPACITY cannot be changed live");
  if (settings.capacity6 != self->_ipv6_capacity) return errh->error("CAPACITY6 cannot be changed live");
  Turn turn(*self);
  int result = 0;
  self->_state.at_rest([&] { result = self->apply(settings, errh); });
  return result;
}

std::string Monitor::flows() const {
  std::string text;
  auto list = [&](const auto& usage) {
    text += to_string(usage.flow);
    for (uint64_t number : {usage.packets[0], usage.bytes[0], usage.packets[1], usage.bytes[1]}) {
      text.append(" ").append(std::to_string(number));
    }
    text += "\n";
  };
  for (const auto& core : _cores) {
    core->flows.for_each(list);
    core->flows6.for_each(list);
  }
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
  add_reader<Monitor, &Monitor::exported>("export");
  add_write_handler("reload", reload, 0);
}

EXPORT_ELEMENT(Monitor)

}  // namespace flowkeel
