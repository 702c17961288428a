// The IP packets that a router makes itself.
#pragma once

#include <flowkeel/net/headers.hh>

#include <vector>

namespace flowkeel::edge {

using Datagram = std::vector<uint8_t>;

// Each takes a packet whose header has been checked, cut to its IP length. An empty result means "send nothing".

Datagram echo_reply(Bytes request);
// `mtu` is for "fragmentation needed", and otherwise 0.
Datagram icmp_error(Bytes cause, Ipv4 source, uint8_t type, uint8_t code, uint16_t mtu);
std::vector<Datagram> fragments(Bytes packet, size_t mtu);

}  // namespace flowkeel::edge
