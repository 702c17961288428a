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

// What a packet says about its flow.
struct Flow {
  enum Kind : uint8_t {
    kTcp,
    kUdp,
    kEcho,
    kEchoReply,
    kIcmpError,  // `key` is that of a reply to the packet it quotes
    kOther,      // `key` has no ports
  };

  FlowKey key;
  Kind kind = kOther;
  uint8_t transport = 0;  // offset of the transport header
  uint8_t tcp_flags = 0;
  bool has_payload = false;  // TCP only
};

Drop parse_uncommon_flow(Bytes packet, Flow& flow);
// Takes an ICMP message that parse_flow() has accepted for an error, whatever its type.
Drop parse_icmp_error(Bytes message, Flow& flow);

// `packet` starts at an IPv4 header; nothing in it is trusted. A fragment is refused, with a portless key.
inline Drop parse_flow(Bytes packet, Flow& flow) {
  if (Drop drop = ip::check_lengths(packet); drop != Drop::kNone) [[unlikely]]
    return drop;
  const uint8_t* header = packet.data();
  size_t offset = ip::header_size(header);
  size_t size = ip::length(header) - offset;
  const uint8_t* transport = header + offset;
  uint8_t protocol = header[ip::kProtocol];
  flow.transport = offset;
  flow.key = {load<uint64_t>(header + ip::kSource), uint64_t{protocol} << 32};
  if (ip::is_fragment(header)) [[unlikely]]
    return Drop::kFragment;

  if (protocol == ip::kTcp) {
    if (size < tcp::kSize) [[unlikely]]
      return Drop::kTruncated;
    size_t data = tcp::header_size(transport);
    if (data < tcp::kSize || data > size) [[unlikely]]
      return Drop::kMalformed;
    flow.kind = Flow::kTcp;
    flow.tcp_flags = transport[tcp::kFlags];
    flow.has_payload = size > data;
  } else if (protocol == ip::kUdp) {
    if (size < udp::kSize) [[unlikely]]
      return Drop::kTruncated;
    size_t claimed = load<Be16>(transport + udp::kLength).value();
    if (claimed < udp::kSize || claimed > size) [[unlikely]]
      return Drop::kMalformed;
    flow.kind = Flow::kUdp;
  } else {
    return parse_uncommon_flow(packet, flow);
  }
  flow.key.rest |= load<uint32_t>(transport);
  return Drop::kNone;
}

// "tcp", "udp", "icmp" or the number.
std::string protocol_name(uint8_t protocol);
// "A.B.C.D:PORT".
std::string to_string(Ipv4 address, Be16 port);
// "PROTOCOL SOURCE:PORT DESTINATION:PORT".
std::string to_string(const FlowKey& key);

}  // namespace flowkeel
