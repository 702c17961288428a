#include <flowkeel/firewall/rejection.hh>

namespace flowkeel::firewall {

edge::Datagram rejection_of(Bytes packet, uint8_t protocol, policy::Rejection how) {
  // For each Rejection, the code of "destination unreachable" in ICMP (RFC 1812, 5.2.7.1) and ICMPv6 (RFC 4443, 3.1).
  constexpr uint8_t kCodes[][2] = {{3, 4}, {3, 4}, {3, 4}, {1, 3}, {0, 0}, {2, 4}, {13, 1}, {10, 1}, {9, 1}};
  if (protocol == ip::kTcp && how <= policy::Rejection::kReset) return edge::tcp_reset(packet);
  const uint8_t* codes = kCodes[static_cast<size_t>(how)];
  if (is_ipv6(packet)) {
    return edge::icmp_error(packet, load<Ipv6>(&packet[ip6::kDestination]), icmp6::kUnreachable, codes[1], 0);
  }
  return edge::icmp_error(packet, load<Ipv4>(&packet[ip::kDestination]), icmp::kUnreachable, codes[0], 0);
}

}  // namespace flowkeel::firewall
