// Builds and checks IP packets the slow and obvious way, with none of the library's shortcuts.
#pragma once

#include <flowkeel/net/flow.hh>

#include <vector>

namespace flowkeel::test {

using Buffer = std::vector<uint8_t>;

inline Ipv4 address(std::string_view text) { return parse_ipv4(text).value(); }

inline void put16(Buffer& buffer, size_t at, unsigned value) {
  buffer[at] = value >> 8;
  buffer[at + 1] = value;
}

inline unsigned plain_checksum(Bytes bytes, unsigned sum = 0) {
  for (size_t i = 0; i < bytes.size(); i++) sum += i % 2 == 0 ? bytes[i] << 8 : bytes[i];
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return ~sum & 0xffff;
}

inline size_t header_length(const Buffer& packet) { return (packet[0] & 0xf) * size_t{4}; }

inline unsigned transport_checksum(const Buffer& packet) {
  Bytes transport = Bytes(packet).subspan(header_length(packet));
  unsigned pseudo = (~plain_checksum(Bytes(packet).subspan(12, 8)) & 0xffff) + packet[9] + transport.size();
  return plain_checksum(transport, packet[9] == ip::kIcmp ? 0 : pseudo);
}

inline bool checksums_hold(const Buffer& packet) {
  return plain_checksum(Bytes(packet).first(header_length(packet))) == 0 && transport_checksum(packet) == 0;
}

// For a packet whose IP header has been edited.
inline Buffer resealed(Buffer packet) {
  put16(packet, 10, 0);
  put16(packet, 10, plain_checksum(Bytes(packet).first(header_length(packet))));
  return packet;
}

// The length of `options` is a multiple of four.
inline Buffer with_options(Buffer packet, const Buffer& options) {
  packet.insert(packet.begin() + 20, options.begin(), options.end());
  packet[0] += options.size() / 4;
  put16(packet, 2, packet.size());
  return resealed(packet);
}

// `field` holds the flags and the fragment offset.
inline Buffer with_fragment_field(Buffer packet, unsigned field) {
  put16(packet, 6, field);
  return resealed(packet);
}

inline Buffer ip_packet(Ipv4 from, Ipv4 to, uint8_t protocol, const Buffer& transport, size_t checksum_at) {
  Buffer packet(20);
  packet.insert(packet.end(), transport.begin(), transport.end());
  packet[0] = 0x45;
  put16(packet, 2, packet.size());
  packet[8] = 64;
  packet[9] = protocol;
  store(&packet[12], from);
  store(&packet[16], to);
  put16(packet, 10, plain_checksum(Bytes(packet).first(20)));
  unsigned sum = transport_checksum(packet);
  put16(packet, 20 + checksum_at, sum == 0 && protocol == ip::kUdp ? 0xffff : sum);
  return packet;
}

struct End {
  Ipv4 host;
  uint16_t port;

  bool operator==(const End&) const = default;
};

inline End source_of(const Buffer& packet) {
  return {load<Ipv4>(&packet[12]), load<Be16>(&packet[header_length(packet)]).value()};
}
inline End destination_of(const Buffer& packet) {
  return {load<Ipv4>(&packet[16]), load<Be16>(&packet[header_length(packet) + 2]).value()};
}

inline Buffer with_ports(End from, End to, size_t header, const Buffer& payload) {
  Buffer transport(header);
  put16(transport, 0, from.port);
  put16(transport, 2, to.port);
  transport.insert(transport.end(), payload.begin(), payload.end());
  return transport;
}

inline Buffer udp_packet(End from, End to, const Buffer& payload = {1, 2, 3}) {
  Buffer transport = with_ports(from, to, 8, payload);
  put16(transport, 4, transport.size());
  return ip_packet(from.host, to.host, ip::kUdp, transport, 6);
}

inline Buffer tcp_packet(End from, End to, uint8_t flags, const Buffer& payload = {}) {
  Buffer transport = with_ports(from, to, 20, payload);
  transport[12] = 0x50;
  transport[13] = flags;
  return ip_packet(from.host, to.host, ip::kTcp, transport, 16);
}

inline Buffer icmp_packet(Ipv4 from, Ipv4 to, uint8_t type, uint16_t identifier, const Buffer& body = {7}) {
  Buffer transport(8);
  transport[0] = type;
  put16(transport, 4, identifier);
  transport.insert(transport.end(), body.begin(), body.end());
  return ip_packet(from, to, ip::kIcmp, transport, 2);
}

// A "destination unreachable" that quotes at most `quoted` bytes of `cause`.
inline Buffer error_packet(Ipv4 from, const Buffer& cause, size_t quoted = 548) {
  Buffer body(cause.begin(), cause.begin() + std::min(quoted, cause.size()));
  return icmp_packet(from, load<Ipv4>(&cause[12]), icmp::kUnreachable, 0, body);
}

}  // namespace flowkeel::test
