// What forwarding needs to know of each IP version, so that one template serves both.
#pragma once

#include <flowkeel/net/headers6.hh>

namespace flowkeel::edge {

template <class Address>
struct Version;

template <>
struct Version<Ipv4> {
  static constexpr Be16 kEtherType = ether::kIpv4;
  static constexpr size_t kSource = ip::kSource, kDestination = ip::kDestination, kHops = ip::kTtl;
  static constexpr uint16_t kLeastMtu = 0;
  static constexpr uint8_t kEcho = icmp::kEcho, kTimeExceeded = icmp::kTimeExceeded,
                           kTooBig = icmp::kUnreachable, kTooBigCode = icmp::kFragmentationNeeded;

  // Cuts `packet` to its IP length.
  static Drop check(std::span<uint8_t>& packet) {
    if (Drop drop = ip::check_lengths(packet); drop != Drop::kNone) return drop;
    if (checksum(packet.first(ip::header_size(packet.data()))) != 0) return Drop::kBadChecksum;
    packet = packet.first(ip::length(packet.data()));
    return Drop::kNone;
  }

  // Where its ICMP message, or the part of one that it holds, starts. Zero for another protocol.
  static size_t icmp_offset(Bytes packet) {
    return packet[ip::kProtocol] == ip::kIcmp ? ip::header_size(packet.data()) : 0;
  }

  static bool routers_may_cut(Bytes packet) {
    return (ip::fragment_field(packet.data()) & ip::kDontFragment) == 0;
  }

  static void spend_hop(uint8_t* header) {
    auto before = load<uint16_t>(header + ip::kTtl);
    --header[ip::kTtl];
    adjust_checksum(header + ip::kChecksum, difference(before, before - 1));
  }
};

template <>
struct Version<Ipv6> {
  static constexpr Be16 kEtherType = ether::kIpv6;
  static constexpr size_t kSource = ip6::kSource, kDestination = ip6::kDestination, kHops = ip6::kHopLimit;
  static constexpr uint16_t kLeastMtu = ip6::kLeastMtu;
  static constexpr uint8_t kEcho = icmp6::kEcho, kTimeExceeded = icmp6::kTimeExceeded,
                           kTooBig = icmp6::kTooBig, kTooBigCode = 0;

  static Drop check(std::span<uint8_t>& packet) {
    if (Drop drop = ip6::check_lengths(packet); drop != Drop::kNone) return drop;
    packet = packet.first(ip6::length(packet.data()));
    return Drop::kNone;
  }

  static size_t icmp_offset(Bytes packet) {
    if (packet[ip6::kNextHeader] == ip::kTcp || packet[ip6::kNextHeader] == ip::kUdp) return 0;
    ip6::Layers layers;
    return ip6::walk(packet, layers) == Drop::kNone && layers.protocol == ip6::kIcmp ? layers.transport : 0;
  }

  static bool routers_may_cut(Bytes) { return false; }
  static void spend_hop(uint8_t* header) { --header[ip6::kHopLimit]; }
};

}  // namespace flowkeel::edge
