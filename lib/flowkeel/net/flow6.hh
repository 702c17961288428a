// IPv6 flow keys, with the interface of IPv4's, so that one template serves both.
#pragma once

#include <flowkeel/net/flow.hh>
#include <flowkeel/net/headers6.hh>

namespace flowkeel {

struct FlowKey6 {
  using Address = Ipv6;
  static constexpr uint8_t kIcmp = ip6::kIcmp;

  std::array<Ipv6, 2> addresses{};  // source, destination
  uint64_t rest = 0;                // as in FlowKey

  static constexpr FlowKey6 of(const Ipv6& source, Be16 source_port, const Ipv6& destination,
                               Be16 destination_port, uint8_t protocol) {
    return {{source, destination}, FlowKey::of({}, source_port, {}, destination_port, protocol).rest};
  }

  const Ipv6& source() const { return addresses[0]; }
  const Ipv6& destination() const { return addresses[1]; }
  Be16 source_port() const { return bare().source_port(); }
  Be16 destination_port() const { return bare().destination_port(); }
  uint32_t ports() const { return rest; }
  uint8_t protocol() const { return bare().protocol(); }

  FlowKey6 reversed() const { return {{destination(), source()}, bare().reversed().rest}; }
  FlowKey6 source_only() const { return {{source(), {}}, bare().source_only().rest}; }
  FlowKey6 destination_only() const { return {{Ipv6{}, destination()}, bare().destination_only().rest}; }
  FlowKey6 with_protocol(uint8_t protocol) const { return {addresses, bare().with_protocol(protocol).rest}; }
  FlowKey6 tagged(uint8_t tag) const { return {addresses, bare().tagged(tag).rest}; }

  bool operator==(const FlowKey6&) const = default;

  void describe(auto& field) {
    field("addresses", addresses);
    field("rest", rest);
  }

 private:
  FlowKey bare() const { return {0, rest}; }
};

using Flow6 = BasicFlow<FlowKey6>;

// As for IPv4. The protocol is the first header that is not Hop-by-Hop, Routing, Fragment or Destination Options.
// A packet that its sender has routed through other nodes is refused, since its addresses are not its flow's.
Drop parse_flow(Bytes packet, Flow6& flow);

// "[ADDRESS]:PORT".
std::string to_string(const Ipv6& address, Be16 port);
std::string to_string(const FlowKey6& key);

}  // namespace flowkeel
