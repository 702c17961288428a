#include <flowkeel/net/rewrite.hh>

namespace flowkeel {
namespace {

void rewrite_echo(uint8_t* message, const FlowKey& to) {
  Be16 identifier = message[0] == icmp::kEcho ? to.source_port() : to.destination_port();
  uint8_t* field = message + icmp::kIdentifier;
  adjust_checksum(message + icmp::kChecksum, difference(load<uint16_t>(field), identifier.raw));
  store(field, identifier);
  // A reply may now be all zeros, and then only the other form of zero is a valid checksum (RFC 1624, 3).
  if (load<uint64_t>(message) == 0) store<uint16_t>(message + icmp::kChecksum, 0xffff);
}

void rewrite_quoted(std::span<uint8_t> quoted, const FlowKey& to) {
  uint64_t added = rewrite_addresses(quoted.data(), to.addresses);
  std::span<uint8_t> transport = quoted.subspan(ip::header_size(quoted.data()));
  if (to.protocol() == ip::kIcmp) return rewrite_echo(transport.data(), to);
  rewrite_ports(transport, to, added);
}

}  // namespace

void rewrite_icmp(uint8_t* header, const Flow& flow, const FlowKey& to) {
  std::span<uint8_t> message(header + flow.transport, ip::length(header) - flow.transport);
  if (flow.kind != Flow::kIcmpError) {
    rewrite_addresses(header, to.addresses);
    return rewrite_echo(message.data(), to);
  }
  // The sender may be any router on the path. It keeps its address unless its side is the one being hidden.
  Ipv4 sender = to.source() == flow.key.source() ? load<Ipv4>(header + ip::kSource) : to.source();
  rewrite_addresses(header, FlowKey::of(sender, {}, to.destination(), {}, 0).addresses);
  rewrite_quoted(message.subspan(icmp::kSize), to.reversed());
  set_checksum(message, icmp::kChecksum);
}

}  // namespace flowkeel
