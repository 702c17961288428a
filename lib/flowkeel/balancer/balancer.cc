#include <flowkeel/balancer/balancer.hh>

#include <flowkeel/net/rewrite6.hh>

namespace flowkeel::balancer {
namespace {

// Which key of a connection a packet matches.
constexpr unsigned kFromClient = 0, kFromBackend = 1;

}  // namespace

// The packets of one IP version and one direction.
template <class Key>
class Balancer::Run {
 public:
  Run(Balancer& balancer, Connections<Key>& table, Direction direction)
      : balancer_(balancer),
        plan_(*balancer.plan_),
        table_(table),
        output_(index(direction)),
        end_(direction == balancer.clients_ ? kFromClient : kFromBackend) {}

  void operator()(std::span<Work> batch) {
    for_each_flow<Key>(
        table_, batch, [&](const BasicFlow<Key>& flow) { return flow.key.tagged(end_); },
        [&](Work& work) { return decide(work, work.flow_of<Key>()); });
  }

 private:
  using Entry = typename Connections<Key>::Entry;

  enum class Outcome : uint8_t { kNoService, kChosen, kStays, kNoFlow, kNoBackend, kNoPort };

  Drop decide(Work& work, const BasicFlow<Key>& flow) {
    work.output = output_;
    if (work.drop != Drop::kNone) [[unlikely]]
      return unparsed(work, flow);
    Entry entry = table_.look_up(flow.key.tagged(end_), work.hash);
    if (end_ == kFromBackend) {
      if (!entry) return take_if_probed(work, flow);
    } else if (!entry || may_move(entry, flow)) [[unlikely]] {
      if (Drop drop = place(flow, entry); drop != Drop::kNone || !entry) return drop;
    }
    if (flow.kind != Flow::kIcmpError) table_.touch(entry);
    if (flow.kind == Flow::kTcp) track(entry, flow);
    rewrite(work.ip, flow, entry->keys[1 - end_].reversed());
    return Drop::kNone;
  }

  // Only what is for a service's address is ours to refuse.
  Drop unparsed(const Work& work, const BasicFlow<Key>& flow) const {
    if (check_ip_lengths({work.ip, work.size}) != Drop::kNone) return work.drop;
    bool ours = end_ == kFromClient && observed(plan_.serves(mapped(flow.key.destination())));
    return ours ? work.drop : Drop::kNone;
  }

  Drop take_if_probed(Work& work, const BasicFlow<Key>& flow) {
    if (!Prober::kPorts.contains(flow.key.destination_port().value())) return Drop::kNone;
    Bytes packet(work.ip, ip_length(work.ip));
    FlowKey6 key = mapped(flow.key);
    bool taken = !replaying() && plan_.probes_from(key.destination()) &&
                 balancer_.prober_.take_reply(key, flow.kind, packet.subspan(flow.transport));
    if (!observed(taken)) return Drop::kNone;
    // The backend's application never sees the connection.
    balancer_.replies.emplace_back(&work,
                                   flow.kind == Flow::kTcp ? edge::tcp_reset(packet) : edge::Datagram());
    return Drop::kNone;
  }

  // A TCP connection that has been established never moves: no other backend could carry it on.
  bool may_move(Entry entry, const BasicFlow<Key>& flow) {
    if (flow.kind == Flow::kTcp) {
      if (!TcpProgress::opens(flow.tcp_flags)) [[likely]]
        return false;
      if (entry->progress.closed()) return true;
      if (entry->progress.established()) return false;
    } else if (flow.kind != Flow::kUdp) {
      return false;
    }
    return observed(entry->checked != balancer_.epoch() && !fit(entry));
  }

  bool fit(Entry entry) {
    MemberKey member = entry->member();
    if (!plan_.has(member) || balancer_.ledger.is_down(member)) return false;
    table_.soft(entry).checked = balancer_.epoch();
    return true;
  }

  static Key reply_key(const Key& flow, const Endpoint& backend) {
    return Key::of(unmapped<typename Key::Address>(backend.address), backend.port, flow.source(),
                   flow.source_port(), flow.protocol())
        .tagged(kFromBackend);
  }

  Outcome choose(const BasicFlow<Key>& flow, Entry old, Endpoint& chosen) const {
    FlowKey6 key = mapped(flow.key);
    const Service* service = plan_.service_for(key);
    if (service == nullptr || is_mapped(key.destination()) != std::is_same_v<Key, FlowKey>)
      return Outcome::kNoService;
    if (flow.kind != Flow::kUdp && !(flow.kind == Flow::kTcp && TcpProgress::opens(flow.tcp_flags)))
      return Outcome::kNoFlow;
    Outcome failure = Outcome::kNoBackend;
    const Backend* backend = plan_.pick(*service, key, [&](const Endpoint& candidate) {
      if (balancer_.ledger.is_down(service->member(candidate))) return false;
      failure = Outcome::kNoPort;
      // One port of a client may use two services, but a backend could not tell the two apart.
      const Connection<Key>* other = table_.peek(reply_key(flow.key, candidate));
      return other == nullptr || other->progress.closed();
    });
    if (backend != nullptr) {
      chosen = backend->endpoint;
      return Outcome::kChosen;
    }
    // With nowhere better to go, a flow takes its chance that the checks are wrong.
    return old && !old->progress.closed() && plan_.has(old->member()) ? Outcome::kStays : failure;
  }

  // Gives a client's packet a connection in place of `entry`, or none if it is for no service.
  Drop place(const BasicFlow<Key>& flow, Entry& entry) {
    Endpoint backend;
    Outcome outcome = observed(choose(flow, entry, backend));
    if (outcome == Outcome::kStays) {
      table_.soft(entry).checked = balancer_.epoch();
      return Drop::kNone;
    }
    if (entry) table_.erase(std::exchange(entry, {}));
    switch (outcome) {
      case Outcome::kChosen:
        return open(flow.key, {observed(backend.address), observed(backend.port)}, entry);
      case Outcome::kNoFlow:
        return Drop::kNoFlow;
      case Outcome::kNoBackend:
        return Drop::kNoBackend;
      case Outcome::kNoPort:
        return Drop::kNoPort;
      default:
        return Drop::kNone;
    }
  }

  Drop open(const Key& key, const Endpoint& backend, Entry& entry) {
    Connection<Key> connection{{key, reply_key(key, backend)}, {}};
    if (Entry closed = table_.look_up(connection.keys[kFromBackend])) table_.erase(closed);
    if (!balancer_.ledger.has_room_for(connection.member())) return Drop::kTableFull;
    entry = table_.insert(connection, observed(timeout_of(key.protocol(), {}, plan_.timeouts())));
    return entry ? Drop::kNone : Drop::kTableFull;
  }

  void track(Entry entry, const BasicFlow<Key>& flow) {
    // Only the client's SYN starts a connection afresh.
    if (end_ == kFromBackend && TcpProgress::opens(flow.tcp_flags)) [[unlikely]]
      return;
    TcpProgress progress = entry->progress.after(flow, end_, TcpProgress::Evidence::kAck);
    if (progress == entry->progress) [[likely]]
      return;
    if (progress.closed() != entry->progress.closed())
      balancer_.ledger.count(entry->member(), progress.closed() ? -1 : 1);
    Connection<Key> next = *entry;
    next.progress = progress;
    table_.update(entry, next, observed(progress.timeout(plan_.timeouts())));
  }

  Balancer& balancer_;
  const Plan& plan_;
  Connections<Key>& table_;
  uint8_t output_;
  unsigned end_;
};

Balancer::Balancer(Prober& prober, Direction clients) : ledger(prober), prober_(prober), clients_(clients) {
  auto count = [this](const auto& connection, Turnover why) {
    if (!connection.progress.closed()) ledger.count(connection.member(), why == Turnover::kInserted ? 1 : -1);
  };
  connections.watch(count);
  connections6.watch(count);
}

void Balancer::process(Direction direction, std::span<Work> batch) {
  if (uint64_t version = prober_.version(); version != version_) [[unlikely]] {
    version_ = version;
    plan_ = prober_.plan();
    plans_++;
  }
  replies.clear();
  by_version(batch, Run<FlowKey>(*this, connections, direction), [&](std::span<Work> run) {
    if (connections6.capacity() != 0) return Run<FlowKey6>(*this, connections6, direction)(run);
    for (Work& work : run) {
      work.drop = Drop::kNone;
      work.stamp = 0;
      work.output = index(direction);
    }
  });
}

}  // namespace flowkeel::balancer
