#include <flowkeel/redirect/steering.hh>

namespace flowkeel::redirect {
namespace {

constexpr Timeouts kPinTimeouts{.tcp_opening = 60'000};
// Tunnels that have not answered yet are not taken for dead.
constexpr Micros kStartingTime = 3'000'000;

Ipv4 sender_of(const Work& work) { return load<Ipv4>(work.ip + ip::kSource); }
Ipv4 receiver_of(const Work& work) { return load<Ipv4>(work.ip + ip::kDestination); }
bool opens(const Flow& flow) { return flow.kind == Flow::kTcp && TcpProgress::opens(flow.tcp_flags); }

}  // namespace

void Steering::set_map(Map map) {
  map_ = std::move(map);
  std::erase_if(watches, [&](const auto& each) { return tunnel_of(each.first) == map_.pops.size(); });
}

void Steering::set_time(Micros now) {
  now_ = now;
  if (started_at_ == 0) started_at_ = now;
}

bool Steering::is_up(Pop pop) const {
  const auto watch = watches.find(pop);
  return watch != watches.end() && watch->second.is_up(now_, Micros{map_.detect} * 1000);
}

void Steering::pin(Table<Pin>::Entry entry, const Flow& flow, Direction direction, Pop pop, bool ours) {
  if (flow.kind == Flow::kIcmpError) return;
  Pin next{oriented(flow.key, direction), pop, ours, entry ? entry->progress : TcpProgress{}};
  if (flow.kind == Flow::kTcp)
    next.progress = next.progress.after(flow, index(direction), TcpProgress::Evidence::kAck);
  const Millis timeout = timeout_of(flow.key.protocol(), next.progress, kPinTimeouts);
  entry ? pins.update(entry, next, timeout) : void(pins.insert(next, timeout));
}

Drop Steering::redirect(Work& work, bool parsed, Direction direction, const Order& order, bool may_bypass) {
  const Flow& flow = work.flow;
  const auto entry = parsed ? pins.look_up(oriented(flow.key, direction)) : Table<Pin>::Entry();
  bool stays =
      entry && tunnel_of(entry->pop) < map_.pops.size() && !(opens(flow) && entry->progress.closed());
  // No other PoP knows an open TCP connection, so it waits for its own.
  stays = stays && (is_up(entry->pop) || (flow.kind == Flow::kTcp && !opens(flow)));
  const auto working = std::ranges::find_if(order, [&](Pop pop) { return is_up(pop); });
  if (!stays && working == order.end() && may_bypass && map_.fail_open &&
      now_ - started_at_ > kStartingTime) {
    if (entry) pins.erase(entry);
    bypassed++;
    work.output = direction == Direction::kForward ? kUplink : kLan;
    return Drop::kNone;
  }
  if (!stays && working == order.end()) return Drop::kNoTunnel;
  const Pop pop = stays ? entry->pop : *working;
  // The middle of a connection that has no pin may have come by another PoP, whose next packet will say so.
  const bool ours = stays ? entry->ours : flow.kind != Flow::kTcp || opens(flow);
  if (parsed) pin(entry, flow, direction, pop, ours);
  work.output = kFirstTunnel + tunnel_of(pop);
  return Drop::kNone;
}

Drop Steering::from_lan(Work& work, bool parsed) {
  const bool* bounced = map_.local.find(sender_of(work));
  if (bounced == nullptr) return Drop::kNotInManifest;
  const Ipv4 receiver = receiver_of(work);
  work.output = kLan;
  if (map_.local.find(receiver) != nullptr) return Drop::kNone;
  if (const Order* order = map_.sites.find(receiver))
    return redirect(work, parsed, Direction::kForward, *order, false);
  const Order* order = *bounced ? &map_.nearest : map_.from.find(sender_of(work));
  if (order == nullptr) order = map_.to.find(receiver);
  return redirect(work, parsed, Direction::kForward, order != nullptr ? *order : map_.nearest, true);
}

Drop Steering::from_uplink(Work& work, bool parsed) {
  const Ipv4 sender = sender_of(work);
  if (map_.local.find(sender) != nullptr || map_.sites.find(sender) != nullptr || sender == map_.address)
    return Drop::kMartian;
  const bool* bounced = map_.local.find(receiver_of(work));
  if (bounced == nullptr || !*bounced) return Drop::kNotInManifest;
  return redirect(work, parsed, Direction::kReverse, map_.nearest, true);
}

Drop Steering::from_tunnel(Work& work, bool parsed, Pop pop) {
  if (sender_of(work) == map_.probed && receiver_of(work) == map_.address) {
    watches[pop].take_answer({work.ip, work.size}, now_);
    work.output = kTaken;
    return Drop::kNone;
  }
  if (map_.local.find(receiver_of(work)) == nullptr) {
    const bool* bounced = map_.local.find(sender_of(work));
    work.output = kUplink;
    return bounced != nullptr && *bounced ? Drop::kNone : Drop::kNotInManifest;
  }
  work.output = kLan;
  if (!parsed) return Drop::kNone;
  // Replies follow. If two sites chose differently for one flow, both end with the lower number.
  const auto entry = pins.look_up(work.flow.key.reversed());
  const bool insists = entry && entry->ours && entry->pop <= pop && is_up(entry->pop) && !opens(work.flow);
  pin(entry, work.flow, Direction::kReverse, insists ? entry->pop : pop, insists);
  return Drop::kNone;
}

void Steering::process(unsigned port, std::span<Work> batch) {
  for (Work& work : batch) {
    work.stamp = 0;
    work.drop = work.is_ipv6() ? Drop::kUnsupported : ip::check_lengths({work.ip, work.size});
    if (work.drop != Drop::kNone) continue;
    work.flow = {};
    const bool parsed = parse_flow({work.ip, work.size}, work.flow) == Drop::kNone;
    if (port >= kFirstTunnel) {
      work.drop = from_tunnel(work, parsed, map_.pops[port - kFirstTunnel]);
    } else {
      work.drop = port == kLan ? from_lan(work, parsed) : from_uplink(work, parsed);
    }
  }
}

}  // namespace flowkeel::redirect
