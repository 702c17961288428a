#include <flowkeel/firewall/messages.hh>

namespace flowkeel::firewall {
namespace {

// A query's key has its identifier as the asker's port. The other port tells kinds apart, and is 0 for a ping. An
// identifier of 0 would make a ping's two directions alike, so it is written another way.
template <class Key>
void set_query(Key& key, Be16 identifier, uint8_t kind, bool from_asker) {
  uint32_t ports = identifier.raw == 0 ? 0xffff | Be16::of(256 + kind).raw << 16
                                       : identifier.raw | Be16::of(kind).raw << 16;
  key.rest = key.rest >> 32 << 32 | (from_asker ? ports : std::rotl(ports, 16));
}

template <class Key>
Message query(Bytes packet, BasicFlow<Key>& flow, uint8_t kind, bool asks) {
  set_query(flow.key, load<Be16>(&packet[flow.transport + icmp::kIdentifier]), kind, asks);
  return {asks ? Role::kRequest : Role::kResponse, kind != 0};
}

template <class Key>
Message ping_or_error(Bytes packet, BasicFlow<Key>& flow) {
  if (flow.kind != Flow::kIcmpError) return query(packet, flow, 0, flow.kind == Flow::kEcho);
  if (flow.key.protocol() == Key::kIcmp && flow.key.ports() == 0) set_query(flow.key, {}, 0, false);
  return {Role::kError};
}

constexpr uint8_t kTimestamp = 13, kAddressMaskReply = 18, kNodeQuery = 139, kNodeReply = 140;

template <class Key>
bool is_query(uint8_t type) {
  return Key::kIcmp == ip::kIcmp ? type >= kTimestamp && type <= kAddressMaskReply
                                 : type == kNodeQuery || type == kNodeReply;
}

// Requests have odd types, and each reply the next.
template <class Key>
void set_query(Key& key, const uint8_t* message) {
  set_query(key, load<Be16>(message + icmp::kIdentifier), (message[0] - 1) | 1, message[0] % 2 == 1);
}

template <class Key>
Drop key_any_query(Bytes packet, BasicFlow<Key>& flow, Drop drop) {
  using Address = typename Key::Address;
  if (drop == Drop::kNone && flow.kind == Flow::kOther && is_query<Key>(packet[flow.transport]))
    set_query(flow.key, &packet[flow.transport]);
  // Such an error has passed every other check, so its quote has eight bytes of ICMP.
  if (drop != Drop::kUnsupported || !is_broken_error(packet)) return drop;
  Bytes quoted = packet.subspan(flow.transport + icmp::kSize);
  const uint8_t* message = quoted_transport(quoted);
  if (!is_query<Key>(message[0])) return drop;
  const uint8_t* source = &quoted[is_ipv6(quoted) ? ip6::kSource : ip::kSource];
  Key key = Key::of(load<Address>(source), {}, load<Address>(source + sizeof(Address)), {}, Key::kIcmp);
  set_query(key, message);
  flow.key = key.reversed();
  flow.kind = Flow::kIcmpError;
  return Drop::kNone;
}

}  // namespace

const uint8_t* quoted_transport(Bytes quoted) {
  if (!is_ipv6(quoted)) return &quoted[ip::header_size(quoted.data())];
  ip6::Layers layers;
  ip6::walk(quoted, layers);
  return &quoted[layers.transport];
}

Drop key_query(Bytes packet, Flow& flow, Drop drop) { return key_any_query(packet, flow, drop); }
Drop key_query(Bytes packet, Flow6& flow, Drop drop) { return key_any_query(packet, flow, drop); }

Message read_message(Bytes packet, Flow& flow) {
  if (flow.kind != Flow::kOther) return ping_or_error(packet, flow);
  Bytes message = packet.first(ip::length(packet.data())).subspan(flow.transport);
  uint8_t type = message[0];
  if (is_query<FlowKey>(type)) return query(packet, flow, (type - 1) | 1, type % 2 == 1);
  bool quotes = type == icmp::kSourceQuench || type == icmp::kRedirect;
  if (!quotes || parse_icmp_error(message, flow) != Drop::kNone) return {Role::kStray, true};
  return {ping_or_error(packet, flow).role, true};
}

Message read_message(Bytes packet, Flow6& flow) {
  constexpr uint8_t kListenerQuery = 130, kRedirect = 137, kListenerReport = 143, kRouterDiscovery = 151;
  if (flow.kind != Flow::kOther) return ping_or_error(packet, flow);
  uint8_t type = packet[flow.transport];
  if (is_query<FlowKey6>(type)) return query(packet, flow, kNodeQuery, type == kNodeQuery);
  bool local = (type >= kListenerQuery && type < kRedirect) || type == kListenerReport ||
               (type >= kRouterDiscovery && type <= kRouterDiscovery + 2);
  return {local ? Role::kLinkLocal : Role::kStray, true};
}

bool is_broken_error(Bytes packet) {
  if (check_ip_lengths(packet) != Drop::kNone) return false;
  packet = packet.first(ip_length(packet.data()));
  if (!is_ipv6(packet)) {
    return packet[ip::kProtocol] == ip::kIcmp && !ip::is_fragment(packet.data()) &&
           packet.size() >= ip::header_size(packet.data()) + icmp::kSize;
  }
  ip6::Layers layers;
  return ip6::walk(packet, layers) == Drop::kNone && layers.protocol == ip6::kIcmp &&
         layers.fragment_field == 0 && !layers.source_routed &&
         packet.size() >= layers.transport + icmp::kSize;
}

}  // namespace flowkeel::firewall
