#include <flowkeel/net/rewrite6.hh>

namespace flowkeel {
namespace {

uint64_t rewrite_addresses6(uint8_t* header, const Ipv6& source, const Ipv6& destination) {
  uint64_t added = 0;
  uint8_t* at = header + ip6::kSource;
  for (uint64_t word : {source.raw[0], source.raw[1], destination.raw[0], destination.raw[1]}) {
    added += difference64(load<uint64_t>(at), word);
    store(at, word);
    at += sizeof word;
  }
  return added;
}

// `transport` has at least eight bytes.
void rewrite_ends6(uint8_t* header, std::span<uint8_t> transport, const FlowKey6& to) {
  uint64_t added = rewrite_addresses6(header, to.source(), to.destination());
  if (to.protocol() == ip::kTcp || to.protocol() == ip::kUdp) return rewrite_ports(transport, to, added);
  if (to.protocol() != ip6::kIcmp) return;
  if (transport[0] == icmp6::kEcho || transport[0] == icmp6::kEchoReply) {
    Be16 identifier = transport[0] == icmp6::kEcho ? to.source_port() : to.destination_port();
    added += difference(load<uint16_t>(&transport[icmp::kIdentifier]), identifier.raw);
    store(&transport[icmp::kIdentifier], identifier);
  }
  adjust_checksum(&transport[icmp::kChecksum], added);
}

}  // namespace

void rewrite(uint8_t* header, const Flow6& flow, const FlowKey6& to) {
  std::span<uint8_t> message(header + flow.transport, ip6::length(header) - flow.transport);
  if (flow.kind != Flow::kIcmpError) return rewrite_ends6(header, message, to);
  // The sender may be any router on the path. It keeps its address unless its side is the one being hidden.
  Ipv6 sender = to.source() == flow.key.source() ? load<Ipv6>(header + ip6::kSource) : to.source();
  rewrite_addresses6(header, sender, to.destination());
  std::span<uint8_t> quoted = message.subspan(icmp::kSize);
  ip6::Layers layers;
  ip6::walk(quoted, layers);
  rewrite_ends6(quoted.data(), quoted.subspan(layers.transport), to.reversed());
  ip6::set_transport_checksum(header, ip6::kIcmp, message, icmp::kChecksum);
}

}  // namespace flowkeel
