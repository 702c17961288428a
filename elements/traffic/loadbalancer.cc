#include "elements/traffic/loadbalancer.hh"

#include "elements/common/ippacket.hh"

#include <click/confparse.hh>

#include <flowkeel/balancer/report.hh>

namespace flowkeel {
namespace {

using balancer::Prober;

constexpr uint32_t kUsualIpv6Capacity = 1 << 16;
// While there is nothing to check, the timer only looks whether a reload has changed that.
constexpr Millis kIdleTick = 100;
// A reload builds its tables a few at a time, since forwarding waits meanwhile.
constexpr size_t kTablesAtOnce = 4;

template <class Key>
void describe_balanced(const balancer::Connection<Key>& connection, Direction clients, flows::Row& row) {
  const auto& [request, reply] = connection.keys;
  row.set_key(oriented(reply.reversed(), clients));
  row.translated = {request.destination(), request.destination_port()};
  if (row.protocol != ip::kTcp) return;
  TcpProgress progress = connection.progress;
  row.state = progress.closed() ? "closed" : progress.established() ? "established" : "opening";
}

}  // namespace

LoadBalancer::LoadBalancer()
    : _prober(
          [this](const FlowKey6& key) { return _state.sharding().of_flow(oriented(key, _clients)) == 0; }),
      _ticker([](Timer*, void* self) { static_cast<LoadBalancer*>(self)->tick(); }, this) {}

int LoadBalancer::read_settings(Vector<String>& conf, Settings& settings, ErrorHandler* errh) {
  using balancer::Services;
  Vector<String> services;
  Vector<String> backends;
  Vector<String> checks;
  String clients = "outside";
  Timeouts& timeouts = settings.timeouts;
  if (Args(conf, this, errh)
          .read_all("SERVICE", AnyArg(), services)
          .read_all("BACKEND", AnyArg(), backends)
          .read_all("CHECK", AnyArg(), checks)
          .read("CLIENTS", WordArg(), clients)
          .read("CAPACITY", BoundedIntArg(1U, kLargestTable), settings.capacity)
          .read("CAPACITY6", BoundedIntArg(1U, kLargestTable), settings.capacity6)
          .read("TCP_TIMEOUT", TimeoutArg(), timeouts.tcp)
          .read("TCP_TRANSITORY_TIMEOUT", TimeoutArg(), timeouts.tcp_opening)
          .read("UDP_TIMEOUT", TimeoutArg(), timeouts.udp)
          .complete() < 0) {
    return -1;
  }
  timeouts.tcp_closing = timeouts.tcp_opening;
  if (clients != "inside" && clients != "outside")
    return errh->error("CLIENTS: expected 'inside' or 'outside', not '%s'", clients.c_str());
  settings.clients = clients == "inside" ? Direction::kForward : Direction::kReverse;
  if (services.empty()) return errh->error("SERVICE: a balancer needs at least one");

  for (auto [keyword, lines, add] : {std::tuple("SERVICE", &services, &Services::add_service),
                                     std::tuple("BACKEND", &backends, &Services::add_backend),
                                     std::tuple("CHECK", &checks, &Services::add_check)}) {
    for (const String& line : *lines) {
      if (std::string fault = (settings.services.*add)(view(line)); !fault.empty())
        return errh->error("%s '%s': %s", keyword, line.c_str(), fault.c_str());
    }
  }
  if (settings.capacity6 == 0 && settings.services.has_ipv6())
    settings.capacity6 = std::min(settings.capacity, kUsualIpv6Capacity);
  return 0;
}

// With backends inside, their ports and the services' are the flows' inside ports.
int LoadBalancer::check_sharding(const Settings& settings, ErrorHandler* errh) const {
  if (settings.clients == Direction::kForward || _state.shards() == 1) return 0;
  for (const balancer::Service& service : settings.services.list) {
    std::vector<Be16> ports{service.endpoint.port, service.check.port};
    for (const balancer::Backend& backend : service.backends) ports.push_back(backend.endpoint.port);
    for (Be16 port : ports) {
      if (port == Be16{} || _state.sharding().is_service(port)) continue;
      return errh->error(
          "SERVICE %s: with several shards, port %d must be among the node's SERVICE_PORTS, which cannot "
          "change live",
          service.name.c_str(), port.value());
    }
  }
  return 0;
}

// A plan that is still pending gives way.
void LoadBalancer::take_up(Settings& settings, size_t tables) {
  std::lock_guard lock(_pending_mutex);
  _pending = std::make_unique<balancer::Plan>(std::move(settings.services), settings.timeouts);
  build_pending(tables);
}

bool LoadBalancer::build_pending(size_t tables) {
  std::lock_guard lock(_pending_mutex);
  if (_pending && _pending->build(tables, _prober.plan().get())) _prober.set_plan(std::move(_pending));
  return _pending != nullptr;
}

std::string LoadBalancer::reload_status() const {
  std::lock_guard lock(_pending_mutex);
  return _pending ? "pending" : "done";
}

int LoadBalancer::configure(Vector<String>& conf, ErrorHandler* errh) {
  Settings settings;
  if (read_settings(conf, settings, errh) < 0) return -1;
  size_t shards = open_state(true);
  if (check_sharding(settings, errh) < 0) return -1;
  _clients = settings.clients;
  _capacity = settings.capacity;
  _ipv6_capacity = settings.capacity6;
  _rewrites = _sets_destination = _reassembles = true;
  take_up(settings, SIZE_MAX);
  _state.declare("probe", *this);
  for (size_t shard = 0; shard < shards; shard++) {
    auto& core = *_cores.emplace_back(std::make_unique<balancer::Balancer>(_prober, _clients));
    _state.declare("ledger", core.ledger, shard);
    _state.declare("connections", core.connections, shard);
    if (_ipv6_capacity != 0) _state.declare("connections6", core.connections6, shard);
    auto describe = [this](const auto& connection, flows::Row& row) {
      describe_balanced(connection, _clients, row);
    };
    offer_flows(shard, core.connections, describe);
    offer_flows(shard, core.connections6, describe);
  }
  return 0;
}

int LoadBalancer::reload(const String& text, Element* element, void*, ErrorHandler* errh) {
  auto& self = *static_cast<LoadBalancer*>(element);
  Vector<String> conf;
  cp_argvec(text, conf);
  Settings settings;
  if (self.read_settings(conf, settings, errh) < 0 || self.check_sharding(settings, errh) < 0) return -1;
  if (settings.clients != self._clients) return errh->error("CLIENTS cannot change live");
  if (settings.capacity != self._capacity) return errh->error("CAPACITY cannot change live");
  if (settings.capacity6 != self._ipv6_capacity) {
    return errh->error(
        "CAPACITY6 cannot change live, from %u to %u; give it from the start if IPv6 services may "
        "come or go",
        self._ipv6_capacity, settings.capacity6);
  }
  self.take_up(settings, kTablesAtOnce);
  return 0;
}

bool LoadBalancer::allocate(size_t part, uint32_t capacity) {
  balancer::Balancer& core = *_cores[part];
  return core.ledger.allocate(balancer::Ledger::kAccounts) && core.connections.allocate(capacity) &&
         (_ipv6_capacity == 0 || core.connections6.allocate((_ipv6_capacity - 1) / _cores.size() + 1));
}

int LoadBalancer::initialize(ErrorHandler* errh) {
  if (FunctionElement::initialize(errh) < 0) return -1;
  _ticker.initialize(this);
  _ticker.schedule_after_msec(Prober::kTick);
  return 0;
}

void LoadBalancer::process(size_t part, int port, std::span<Work> batch) {
  balancer::Balancer& core = *_cores[part];
  core.process(Direction(port), batch);
  for (auto& [work, reset] : core.replies) {
    Packet*& packet = packet_of(*work);
    std::exchange(packet, reset.empty() ? nullptr : make_ip_packet(reset))->kill();
    if (packet == nullptr) continue;
    work->ip = const_cast<uint8_t*>(packet->data());
    work->size = packet->length();
    work->output = index(_clients);
  }
}

void LoadBalancer::tick() {
  bool busy = build_pending(kTablesAtOnce) || _prober.plan()->has_checks();
  _ticker.schedule_after_msec(busy ? Prober::kTick : kIdleTick);
  if (!_state.active()) return _prober.forget();
  edge::Datagram packets;
  for (const edge::Datagram& packet : _prober.tick(Timestamp::now_steady().msecval()))
    packets.insert(packets.end(), packet.begin(), packet.end());
  if (!packets.empty() && !_state.perform(*this, packets)) _prober.forget();
}

void LoadBalancer::run(Bytes packets) {
  PacketList list;
  for (size_t size = 0; !packets.empty(); packets = packets.subspan(size)) {
    size = ip_length(packets.data());
    if (Packet* packet = make_ip_packet(packets.first(size))) list.append(packet);
  }
  send(index(_clients), list);
}

std::string LoadBalancer::backends() const {
  std::vector<const balancer::Ledger*> ledgers;
  ledgers.reserve(_cores.size());
  for (const auto& core : _cores) ledgers.push_back(&core->ledger);
  std::string text;
  _state.at_rest([&] { text = balancer::report_backends(_prober, ledgers); });
  return text;
}

std::string LoadBalancer::count() const {
  uint64_t sum = 0;
  for (const auto& core : _cores) sum += core->connections.size() + core->connections6.size();
  return std::to_string(sum);
}

std::string LoadBalancer::memory() const {
  uint64_t sum = 0;
  for (const auto& core : _cores)
    sum += core->ledger.memory() + core->connections.memory() + core->connections6.memory();
  return std::to_string(sum);
}

void LoadBalancer::add_handlers() {
  FunctionElement::add_handlers();
  add_reader<LoadBalancer, &LoadBalancer::backends>("backends");
  add_reader<LoadBalancer, &LoadBalancer::count>("count");
  add_reader<LoadBalancer, &LoadBalancer::memory>("memory");
  add_reader<LoadBalancer, &LoadBalancer::reload_status>("reload_status");
  add_write_handler("reload", reload, 0, Handler::f_raw);
}

EXPORT_ELEMENT(LoadBalancer)

}  // namespace flowkeel
