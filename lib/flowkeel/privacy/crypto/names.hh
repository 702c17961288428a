// What an endpoint is called at the provider: `fd`, a 24-bit label and a 96-bit suffix, with a label for a port.
#pragma once

#include <flowkeel/net/flow6.hh>
#include <flowkeel/privacy/crypto/ff1.hh>

namespace flowkeel::privacy {

enum class Mode : uint8_t { kFlow, kEndpoint };

// A label's top bit is the IP version. The label that has no other bit is that of the NAT's addresses.
inline constexpr uint32_t kIpv6Label = 1 << 23;
constexpr uint32_t pool_label(bool ipv6) { return ipv6 ? kIpv6Label : 0; }
constexpr bool is_pool_label(uint32_t label) { return (label & ~kIpv6Label) == 0; }
constexpr Ipv6::Number first_address(uint32_t label) { return Ipv6::Number{0xfdU << 24 | label} << 96; }
constexpr uint32_t label_of(const Ipv6& address) { return __builtin_bswap32(address.raw[0]) & 0xffffff; }

// One type serves both versions: an IPv4 address is the low end of a number, and its flow has a tag.
constexpr Ipv6 widened(Ipv4 address) { return {{0, uint64_t{address.raw} << 32}}; }
constexpr Ipv4 narrowed(const Ipv6& address) { return {static_cast<uint32_t>(address.raw[1] >> 32)}; }
inline FlowKey6 widened(const FlowKey& key) {
  return {{widened(key.source()), widened(key.destination())}, key.tagged(1).rest};
}
inline FlowKey narrowed(const FlowKey6& key) {
  return FlowKey::of(narrowed(key.source()), key.source_port(), narrowed(key.destination()),
                     key.destination_port(), key.protocol());
}
inline bool is_ipv4(const FlowKey6& key) { return key.rest >> 40 != 0; }

// Where == would call memcmp().
inline bool same_addresses(const FlowKey6& one, const FlowKey6& other) {
  uint64_t differences = 0;
  for (size_t word = 0; word < 4; word++)
    differences |= one.addresses[word / 2].raw[word % 2] ^ other.addresses[word / 2].raw[word % 2];
  return differences == 0;
}

struct Endpoint {
  Ipv6 address;
  Be16 port;
  uint8_t protocol = 0;
  bool ipv4 = false;
  uint32_t padding = 0;

  bool operator==(const Endpoint&) const = default;
};

// Side 0 is the source.
inline Endpoint endpoint_of(const FlowKey6& key, size_t side) {
  return {key.addresses[side], side == 0 ? key.source_port() : key.destination_port(), key.protocol(),
          is_ipv4(key)};
}
inline FlowKey6 flow_between(const Endpoint& from, const Endpoint& to) {
  return FlowKey6::of(from.address, from.port, to.address, to.port, from.protocol).tagged(from.ipv4 ? 1 : 0);
}

struct Labels {
  uint32_t address;
  Be16 port;

  bool operator==(const Labels&) const = default;
};

inline Labels labels_of(const Endpoint& outer) { return {label_of(outer.address), outer.port}; }

// Every suffix depends on its labels too, so a name whose label was changed is nobody's. For one thread.
class Namer {
 public:
  explicit Namer(const Keys& keys);

  // Mode `flow`: a PRF of both endpoints in order, the protocol, and which of them this is.
  Ipv6 in_flow(const Endpoint& own, const Endpoint& peer, Labels labels) const;
  // Mode `endpoint`: FF1 of the address, port, protocol and 40 zero bits. For IPv6, a PRF.
  Ipv6 alone(const Endpoint& own, Labels labels) const;
  // Undoes alone() for IPv4.
  std::optional<Endpoint> reveal(const Ipv6& name, Be16 port_label) const;

 private:
  Aes flows_;
  Aes endpoints6_;
  Ff1 endpoints4_;
};

}  // namespace flowkeel::privacy
