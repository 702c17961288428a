// Builds and checks IPv6 packets, as packets.hh does IPv4's.
#pragma once

#include "tests/support/packets.hh"

#include <flowkeel/net/flow6.hh>

namespace flowkeel::test {

inline Ipv6 address6(std::string_view text) { return parse_ipv6(text).value(); }

struct End6 {
  Ipv6 host;
  uint16_t port;

  bool operator==(const End6&) const = default;
};

inline Buffer ip_packet(const Ipv6& from, const Ipv6& to, uint8_t protocol, const Buffer& transport,
                        size_t checksum_at) {
  Buffer packet(40);
  packet.insert(packet.end(), transport.begin(), transport.end());
  packet[0] = 0x60;
  put16(packet, 4, transport.size());
  packet[6] = protocol;
  packet[7] = 64;
  store(&packet[8], from);
  store(&packet[24], to);
  unsigned sum = plain_checksum(Bytes(packet).subspan(8), protocol + transport.size());
  put16(packet, 40 + checksum_at, sum == 0 && protocol == ip::kUdp ? 0xffff : sum);
  return packet;
}

// Puts an extension header straight after the fixed one. `rest` follows its first two bytes.
inline Buffer with_extension(Buffer packet, uint8_t kind, const Buffer& rest = {1, 4, 0, 0, 0, 0}) {
  packet.insert(packet.begin() + 40, rest.begin(), rest.end());
  packet.insert(packet.begin() + 40, {packet[6], static_cast<uint8_t>(rest.size() / 8)});
  packet[6] = kind;
  put16(packet, 4, packet.size() - 40);
  return packet;
}

inline Buffer udp_packet(const End6& from, const End6& to, const Buffer& payload = {1, 2, 3}) {
  Buffer four = udp_packet(End{{}, from.port}, End{{}, to.port}, payload);
  put16(four, 26, 0);
  return ip_packet(from.host, to.host, ip::kUdp, {four.begin() + 20, four.end()}, 6);
}

inline Buffer tcp_packet(const End6& from, const End6& to, uint8_t flags, const Buffer& payload = {}) {
  Buffer four = tcp_packet(End{{}, from.port}, End{{}, to.port}, flags, payload);
  put16(four, 36, 0);
  return ip_packet(from.host, to.host, ip::kTcp, {four.begin() + 20, four.end()}, 16);
}

inline Buffer icmp_packet(const Ipv6& from, const Ipv6& to, uint8_t type, uint16_t identifier,
                          const Buffer& body = {7}) {
  Buffer four = icmp_packet(Ipv4{}, Ipv4{}, type, identifier, body);
  put16(four, 22, 0);
  return ip_packet(from, to, ip6::kIcmp, {four.begin() + 20, four.end()}, 2);
}

inline Buffer error_packet(const Ipv6& from, const Buffer& cause, size_t quoted = 1232) {
  Buffer body(cause.begin(), cause.begin() + std::min(quoted, cause.size()));
  return icmp_packet(from, load<Ipv6>(&cause[8]), icmp6::kUnreachable, 0, body);
}

}  // namespace flowkeel::test
