// The IP packets that a router or a firewall makes itself.
#pragma once

#include <flowkeel/net/headers6.hh>

#include <vector>

namespace flowkeel::edge {

using Datagram = std::vector<uint8_t>;

inline constexpr size_t kIpv4Identification = 4;

// Each takes a packet whose lengths have been checked, cut to its IP length. An empty result means "send nothing".

// For either version.
Datagram echo_reply(Bytes request);
// `mtu` is for "fragmentation needed" and "packet too big", and otherwise 0.
Datagram icmp_error(Bytes cause, Ipv4 source, uint8_t type, uint8_t code, uint16_t mtu);
Datagram icmp_error(Bytes cause, const Ipv6& source, uint8_t type, uint8_t code, uint16_t mtu);
// What a closed port would answer, for either version (RFC 9293, 3.10.7.1). A reset, a fragment and a segment with a
// wrong checksum get nothing.
Datagram tcp_reset(Bytes cause);

// Whether its sender lets a packet be cut: an IPv4 one without DF, or an IPv6 one with a Fragment header.
bool may_fragment(Bytes packet);
// Makes that true of a packet from one of the functions above.
void allow_fragmenting(Datagram& packet, uint32_t identification);
// Cuts it, whatever its DF bit says; the pieces keep that bit. An IPv6 packet must have a Fragment header.
std::vector<Datagram> fragments(Bytes packet, size_t mtu);

// `header` and `body` together are an ICMPv6 message, whose checksum is filled in.
Datagram icmp_datagram(const Ipv6& source, const Ipv6& destination, Bytes header, Bytes body);

}  // namespace flowkeel::edge
