#include <flowkeel/net/flow.hh>
#include <flowkeel/net/headers6.hh>

namespace flowkeel {
namespace {

// An error quotes an IP header and at least eight bytes more (RFC 792).
Drop parse_quoted(Bytes quoted, Flow& flow) {
  if (quoted.size() < ip::kSize) return Drop::kTruncated;
  const uint8_t* header = quoted.data();
  if (header[0] < 0x45 || header[0] > 0x4f) return Drop::kMalformed;
  size_t offset = ip::header_size(header);
  if (quoted.size() < offset + 8) return Drop::kTruncated;
  if (checksum(quoted.first(offset)) != 0) return Drop::kBadChecksum;  // RFC 5508, REQ-3a
  if ((ip::fragment_field(header) & ip::kOffsetMask) != 0) return Drop::kFragment;
  // An error goes back to whoever sent the quoted packet.
  if (load<Ipv4>(header + ip::kSource) != flow.key.destination()) return Drop::kMalformed;

  uint8_t protocol = header[ip::kProtocol];
  const uint8_t* transport = header + offset;
  FlowKey key{load<uint64_t>(header + ip::kSource), uint64_t{protocol} << 32};
  if (protocol == ip::kTcp || protocol == ip::kUdp) {
    key.rest |= load<uint32_t>(transport);
  } else if (protocol == ip::kIcmp) {
    if (transport[0] != icmp::kEcho && transport[0] != icmp::kEchoReply) return Drop::kUnsupported;
    key.rest |= echo_ports(transport, transport[0] == icmp::kEcho);
  }
  flow.key = key.reversed();
  flow.kind = Flow::kIcmpError;
  return Drop::kNone;
}

}  // namespace

Drop parse_icmp_error(Bytes message, Flow& flow) {
  if (checksum(message) != 0) return Drop::kBadChecksum;  // RFC 5508, REQ-3
  return parse_quoted(message.subspan(icmp::kSize), flow);
}

Drop parse_uncommon_flow(Bytes packet, Flow& flow) {
  flow.kind = Flow::kOther;
  if (flow.key.protocol() != ip::kIcmp) return Drop::kNone;
  Bytes message = packet.first(ip::length(packet.data())).subspan(flow.transport);
  if (message.size() < icmp::kSize) return Drop::kTruncated;
  if (message[0] == icmp::kEcho || message[0] == icmp::kEchoReply) {
    flow.kind = message[0] == icmp::kEcho ? Flow::kEcho : Flow::kEchoReply;
    flow.key.rest |= echo_ports(message.data(), flow.kind == Flow::kEcho);
  } else if (icmp::is_error(message[0])) {
    return parse_icmp_error(message, flow);
  }
  return Drop::kNone;
}

std::string protocol_name(uint8_t protocol) {
  if (protocol == ip::kTcp) return "tcp";
  if (protocol == ip::kUdp) return "udp";
  if (protocol == ip6::kIcmp) return "icmpv6";
  return protocol == ip::kIcmp ? "icmp" : std::to_string(protocol);
}

std::string to_string(Ipv4 address, Be16 port) {
  return to_string(address) + ":" + std::to_string(port.value());
}

std::string to_string(const FlowKey& key) {
  return protocol_name(key.protocol()) + " " + to_string(key.source(), key.source_port()) + " " +
         to_string(key.destination(), key.destination_port());
}

}  // namespace flowkeel
