// Which shard a flow belongs to. The port of its inside end decides, so both directions agree, and a NAT keeps
// it so by choosing a public port of the same shard. Flows with no ports belong to shard 0.
#pragma once

#include <flowkeel/net/flow6.hh>

namespace flowkeel {

inline constexpr unsigned kMostShards = 32;

// Multiplied, because hosts pick ports in steps: Linux gives connect() only even ones.
inline unsigned shard_of_port(Be16 port, unsigned shards) {
  return (port.value() * 0x9e3779b1U >> 16) * shards >> 16;
}

template <class Key>
Be16 inside_port(Bytes packet, Direction direction) {
  BasicFlow<Key> flow;
  parse_flow(packet, flow);
  return direction == Direction::kForward ? flow.key.source_port() : flow.key.destination_port();
}

inline unsigned shard_of(Bytes packet, Direction direction, unsigned shards) {
  return shard_of_port(
      is_ipv6(packet) ? inside_port<FlowKey6>(packet, direction) : inside_port<FlowKey>(packet, direction),
      shards);
}

}  // namespace flowkeel
