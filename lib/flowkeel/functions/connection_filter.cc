#include <flowkeel/functions/connection_filter.hh>

namespace flowkeel {

Drop ConnectionFilter::admit(Direction direction, const Flow& flow) {
  bool may_open = flow.kind == Flow::kTcp ? TcpProgress::opens(flow.tcp_flags)
                                          : flow.kind != Flow::kEchoReply && flow.kind != Flow::kIcmpError;
  if (!may_open) return Drop::kNoFlow;
  if (!rules.accepts(direction, flow.key)) return Drop::kPolicy;
  // Other ICMP messages have no replies to let in.
  if (flow.kind == Flow::kOther && flow.key.protocol() == ip::kIcmp) return Drop::kNone;
  Connection connection{oriented(flow.key, direction), {}};
  bool inserted(connections.insert(connection, timeout_of(flow.key.protocol(), {}, timeouts)));
  return inserted ? Drop::kNone : Drop::kTableFull;
}

inline Drop ConnectionFilter::decide(Direction direction, const Work& work) {
  if (work.drop != Drop::kNone) return work.drop;
  const Flow& flow = work.flow;
  auto entry = connections.look_up(oriented(flow.key, direction), work.hash);
  if (!entry) return admit(direction, flow);
  if (flow.kind == Flow::kIcmpError) return Drop::kNone;

  if (flow.kind == Flow::kTcp) {
    // Once the handshake is over, a SYN asks for a new connection on the same ports, whichever end sends it.
    if (TcpProgress::opens(flow.tcp_flags) && (entry->progress.closed() || entry->progress.established()) &&
        !rules.accepts(direction, flow.key)) {
      return Drop::kPolicy;
    }
    TcpProgress next = entry->progress.after(flow, index(direction), TcpProgress::Evidence::kAck);
    if (next != entry->progress) connections.update(entry, {entry->flow, next}, next.timeout(timeouts));
  } else if (flow.key.protocol() == ip::kIcmp && flow.key.ports() == 0) {
    // A ping whose identifier is 0 shares its key with pings the other way, and with other ICMP messages.
    if (flow.kind == Flow::kEchoReply) {
      Direction asked = direction == Direction::kForward ? Direction::kReverse : Direction::kForward;
      if (!rules.accepts(asked, flow.key.reversed())) return Drop::kNoFlow;
    } else if (!rules.accepts(direction, flow.key)) {
      return Drop::kPolicy;
    }
  }
  connections.touch(entry);
  return Drop::kNone;
}

void ConnectionFilter::process(Direction direction, std::span<Work> batch) {
  for_each_flow(
      connections, batch, [&](const Flow& flow) { return oriented(flow.key, direction); },
      [&](Work& work) {
        work.output = index(direction);
        return decide(direction, work);
      });
}

}  // namespace flowkeel
