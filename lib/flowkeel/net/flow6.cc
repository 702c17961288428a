#include <flowkeel/net/flow6.hh>

namespace flowkeel {
namespace {

FlowKey6 portless_key(const uint8_t* header, uint8_t protocol) {
  return FlowKey6::of(load<Ipv6>(header + ip6::kSource), {}, load<Ipv6>(header + ip6::kDestination), {},
                      protocol);
}

bool is_echo6(uint8_t type) { return type == icmp6::kEcho || type == icmp6::kEchoReply; }

Drop parse_quoted6(Bytes quoted, Flow6& flow) {
  if (quoted.size() < ip6::kSize) return Drop::kTruncated;
  if (!is_ipv6(quoted)) return Drop::kMalformed;
  ip6::Layers layers;
  if (Drop drop = ip6::walk(quoted, layers); drop != Drop::kNone) return drop;
  if ((layers.fragment_field & ip6::kOffsetMask) != 0) return Drop::kFragment;
  if (quoted.size() < layers.transport + size_t{8}) return Drop::kTruncated;
  FlowKey6 key = portless_key(quoted.data(), layers.protocol);
  if (key.source() != flow.key.destination()) return Drop::kMalformed;

  const uint8_t* transport = &quoted[layers.transport];
  if (layers.protocol == ip::kTcp || layers.protocol == ip::kUdp) {
    key.rest |= load<uint32_t>(transport);
  } else if (layers.protocol == ip6::kIcmp) {
    if (!is_echo6(transport[0])) return Drop::kUnsupported;
    key.rest |= echo_ports(transport, transport[0] == icmp6::kEcho);
  }
  flow.key = key.reversed();
  flow.kind = Flow::kIcmpError;
  return Drop::kNone;
}

Drop parse_icmp6(const uint8_t* header, Bytes message, Flow6& flow) {
  if (message.size() < icmp::kSize) return Drop::kTruncated;
  if (is_echo6(message[0])) {
    flow.kind = message[0] == icmp6::kEcho ? Flow::kEcho : Flow::kEchoReply;
    flow.key.rest |= echo_ports(message.data(), flow.kind == Flow::kEcho);
  } else if (icmp6::is_error(message[0])) {
    if (ip6::transport_checksum(header, ip6::kIcmp, message) != 0) return Drop::kBadChecksum;
    return parse_quoted6(message.subspan(icmp::kSize), flow);
  }
  return Drop::kNone;
}

}  // namespace

Drop parse_flow(Bytes packet, Flow6& flow) {
  if (Drop drop = ip6::check_lengths(packet); drop != Drop::kNone) return drop;
  packet = packet.first(ip6::length(packet.data()));
  // TCP or UDP, at once or after one header of options, as in a sealed packet.
  size_t at = ip6::kSize;
  uint8_t next = packet[ip6::kNextHeader];
  if (next == ip6::kDestinationOptions && packet.size() >= ip6::kSize + 2) {
    next = packet[ip6::kSize];
    at += (packet[ip6::kSize + 1] + size_t{1}) * 8;
  }
  if ((next == ip::kTcp || next == ip::kUdp) && at <= packet.size()) [[likely]] {
    flow.key = portless_key(packet.data(), next);
    flow.kind = Flow::kOther;
    flow.transport = at;
    return parse_ports_of(next, packet.subspan(at), flow);
  }

  ip6::Layers layers;
  Drop drop = ip6::walk(packet, layers);
  flow.key = portless_key(packet.data(), layers.protocol);
  flow.kind = Flow::kOther;
  flow.transport = layers.transport;
  if (layers.fragment_field != 0) return Drop::kFragment;
  if (drop != Drop::kNone) return drop;
  if (layers.source_routed) return Drop::kUnsupported;

  Bytes transport = packet.subspan(layers.transport);
  if (layers.protocol == ip6::kIcmp) return parse_icmp6(packet.data(), transport, flow);
  if (layers.protocol != ip::kTcp && layers.protocol != ip::kUdp) return Drop::kNone;
  return parse_ports_of(layers.protocol, transport, flow);
}

std::string to_string(const Ipv6& address, Be16 port) {
  return "[" + to_string(address) + "]:" + std::to_string(port.value());
}

std::string to_string(const FlowKey6& key) {
  return protocol_name(key.protocol()) + " " + to_string(key.source(), key.source_port()) + " " +
         to_string(key.destination(), key.destination_port());
}

}  // namespace flowkeel
