// Which shard a flow belongs to. Both directions must agree, on either side of every function.
#pragma once

#include <flowkeel/net/flow6.hh>

#include <vector>

namespace flowkeel {

inline constexpr unsigned kMostShards = 32;

// Multiplied, because hosts pick ports in steps: Linux gives connect() only even ones.
inline unsigned shard_of_port(Be16 port, unsigned shards) {
  return (port.value() * 0x9e3779b1U >> 16) * shards >> 16;
}

// The port of a flow's inside end decides, and a NAT keeps it so by choosing a public port of the same shard. If that
// is a service port, the outside end's decides instead. A function may therefore turn any service port into any
// other, and a service's clients spread over the shards. Flows with no ports belong to shard 0.
class Sharding {
 public:
  Sharding() = default;
  explicit Sharding(unsigned count) : count_(count) {}

  // Takes ports and ranges, separated by spaces. Returns the first word that is neither, or nothing.
  std::string add_services(std::string_view text);
  void add_services(PortRange ports);

  unsigned count() const { return count_; }
  bool is_service(Be16 port) const { return !services_.empty() && services_[port.value()]; }

  unsigned of_ports(Be16 inside, Be16 outside) const {
    return shard_of_port(is_service(inside) ? outside : inside, count_);
  }
  // `key` is as a packet from the inside has it.
  template <class Key>
  unsigned of_flow(const Key& key) const {
    return of_ports(key.source_port(), key.destination_port());
  }
  unsigned of_packet(Bytes packet, Direction direction) const {
    return is_ipv6(packet) ? of_packet_as<FlowKey6>(packet, direction)
                           : of_packet_as<FlowKey>(packet, direction);
  }

  // Whether flows stay in their shards when one of these inside ports is turned into the other.
  bool interchangeable(Be16 one, Be16 other) const {
    if (count_ == 1 || (is_service(one) && is_service(other))) return true;
    return !is_service(one) && !is_service(other) && of_ports(one, {}) == of_ports(other, {});
  }
  // Whether a flow of `shard` may be given `port`, whichever peer it then talks to.
  bool may_hand_out(Be16 port, unsigned shard) const {
    return shard_of_port(port, count_) == shard && !is_service(port);
  }

 private:
  template <class Key>
  unsigned of_packet_as(Bytes packet, Direction direction) const {
    BasicFlow<Key> flow;
    parse_flow(packet, flow);
    Be16 source = flow.key.source_port();
    Be16 destination = flow.key.destination_port();
    return direction == Direction::kForward ? of_ports(source, destination) : of_ports(destination, source);
  }

  unsigned count_ = 1;
  std::vector<bool> services_;  // by port; empty if there are none
};

}  // namespace flowkeel
