// Flow keys, and finding one in a packet.
#pragma once

#include <flowkeel/net/headers.hh>

namespace flowkeel {

// Forward is from the inside to the outside. It is also the number of a function's port.
enum class Direction : uint8_t { kForward, kReverse };

constexpr size_t index(Direction direction) { return static_cast<size_t>(direction); }

// A 5-tuple in two words with no padding, laid out so that two loads fill it. A ping's identifier stands
// in for the port of the host that asks.
struct FlowKey {
  using Address = Ipv4;
  static constexpr uint8_t kIcmp = ip::kIcmp;

  uint64_t addresses = 0;  // source, destination
  uint64_t rest = 0;       // source port, destination port, protocol, tag

  static constexpr FlowKey of(Ipv4 source, Be16 source_port, Ipv4 destination, Be16 destination_port,
                              uint8_t protocol) {
    return {source.raw | uint64_t{destination.raw} << 32,
            source_port.raw | uint64_t{destination_port.raw} << 16 | uint64_t{protocol} << 32};
  }

  Ipv4 source() const { return {static_cast<uint32_t>(addresses)}; }
  Ipv4 destination() const { return {static_cast<uint32_t>(addresses >> 32)}; }
  Be16 source_port() const { return {static_cast<uint16_t>(rest)}; }
  Be16 destination_port() const { return {static_cast<uint16_t>(rest >> 16)}; }
  uint32_t ports() const { return rest; }
  uint8_t protocol() const { return rest >> 32; }

  FlowKey reversed() const { return {std::rotl(addresses, 32), (rest & ~kPorts) | std::rotl(ports(), 16)}; }
  FlowKey source_only() const { return {addresses & 0xffffffff, rest & ~uint64_t{0xffff0000}}; }
  FlowKey destination_only() const { return {addresses >> 32 << 32, rest & ~uint64_t{0xffff}}; }
  FlowKey with_protocol(uint8_t protocol) const { return {addresses, ports() | uint64_t{protocol} << 32}; }
  // Keys with different tags never match, so that one index can hold several kinds.
  FlowKey tagged(uint8_t tag) const { return {addresses, rest | uint64_t{tag} << 40}; }

  bool operator==(const FlowKey&) const = default;

  void describe(auto& field) {
    field("addresses", addresses);
    field("rest", rest);
  }

 private:
  static constexpr uint64_t kPorts = 0xffffffff;
};

struct FlowKinds {
  enum Kind : uint8_t {
    kTcp,
    kUdp,
    kEcho,
    kEchoReply,
    kIcmpError,  // `key` is that of a reply to the packet it quotes
    kOther,      // `key` has no ports
  };
};

// What a packet says about its flow.
template <class Key>
struct BasicFlow : FlowKinds {
  Key key;
  Kind kind = kOther;
  uint8_t tcp_flags = 0;
  bool has_payload = false;  // TCP only
  uint16_t transport = 0;    // offset of the transport header
};

using Flow = BasicFlow<FlowKey>;

// A ping's identifier, where a key has the port of the host that asks.
inline uint64_t echo_ports(const uint8_t* message, bool request) {
  uint64_t identifier = load<uint16_t>(message + icmp::kIdentifier);
  return request ? identifier : identifier << 16;
}

// Completes a flow whose protocol is TCP or UDP.
template <class Key>
[[gnu::always_inline]] inline Drop parse_ports_of(uint8_t protocol, Bytes transport, BasicFlow<Key>& flow) {
  size_t size = transport.size();
  if (protocol == ip::kTcp) {
    if (size < tcp::kSize) [[unlikely]]
      return Drop::kTruncated;
    size_t data = tcp::header_size(transport.data());
    if (data < tcp::kSize || data > size) [[unlikely]]
      return Drop::kMalformed;
    flow.kind = Flow::kTcp;
    flow.tcp_flags = transport[tcp::kFlags];
    flow.has_payload = size > data;
  } else {
    if (size < udp::kSize) [[unlikely]]
      return Drop::kTruncated;
    size_t claimed = load<Be16>(&transport[udp::kLength]).value();
    if (claimed < udp::kSize || claimed > size) [[unlikely]]
      return Drop::kMalformed;
    flow.kind = Flow::kUdp;
  }
  flow.key.rest |= load<uint32_t>(transport.data());
  return Drop::kNone;
}

Drop parse_uncommon_flow(Bytes packet, Flow& flow);
// Takes an ICMP message that parse_flow() has accepted for an error, whatever its type.
Drop parse_icmp_error(Bytes message, Flow& flow);

// `packet` starts at an IPv4 header; nothing in it is trusted. A fragment is refused, with a portless key.
[[gnu::always_inline]] inline Drop parse_flow(Bytes packet, Flow& flow) {
  if (Drop drop = ip::check_lengths(packet); drop != Drop::kNone) [[unlikely]]
    return drop;
  const uint8_t* header = packet.data();
  size_t offset = ip::header_size(header);
  uint8_t protocol = header[ip::kProtocol];
  flow.transport = offset;
  flow.key = {load<uint64_t>(header + ip::kSource), uint64_t{protocol} << 32};
  if (ip::is_fragment(header)) [[unlikely]]
    return Drop::kFragment;
  if (protocol != ip::kTcp && protocol != ip::kUdp) return parse_uncommon_flow(packet, flow);
  return parse_ports_of(protocol, {header + offset, ip::length(header) - offset}, flow);
}

// "tcp", "udp", "icmp", "icmpv6" or the number.
std::string protocol_name(uint8_t protocol);
// "A.B.C.D:PORT".
std::string to_string(Ipv4 address, Be16 port);
// "PROTOCOL SOURCE:PORT DESTINATION:PORT".
std::string to_string(const FlowKey& key);

}  // namespace flowkeel
