#include <flowkeel/tcp/segment.hh>

namespace flowkeel::tcp {
namespace {

constexpr uint8_t kMssKind = 2, kScaleKind = 3, kSackPermittedKind = 4, kTimestampsKind = 8;
constexpr uint8_t kLargestScale = 14;  // RFC 7323, 2.3

uint16_t segment_checksum(Bytes packet, size_t transport) {
  Bytes message = packet.subspan(transport);
  if (is_ipv6(packet)) return ip6::transport_checksum(packet.data(), ip::kTcp, message);
  return ~fold(sum_words(packet.subspan(ip::kSource, 8)) + Be16::of(message.size()).raw +
               Be16::of(ip::kTcp).raw + sum_words(message));
}

template <class Key>
Drop read_as(Bytes packet, Segment& segment) {
  BasicFlow<Key> flow;
  Drop drop = parse_flow(packet, flow);
  // What cannot be parsed as far as its protocol may still be TCP to its receiver.
  uint8_t protocol = flow.key.protocol();
  bool other =
      protocol == ip::kUdp || protocol == Key::kIcmp || (drop == Drop::kNone && protocol != ip::kTcp);
  if (other) return Drop::kUnsupported;
  if (drop != Drop::kNone) return drop == Drop::kUnsupported ? Drop::kMalformed : drop;
  segment.key = mapped(flow.key);
  segment.transport = flow.transport;
  return Drop::kNone;
}

}  // namespace

Drop read_segment(Bytes packet, Segment& segment) {
  const bool six = is_ipv6(packet);
  Drop drop = six ? read_as<FlowKey6>(packet, segment) : read_as<FlowKey>(packet, segment);
  if (drop != Drop::kNone) return drop;
  // It would pass for a segment of an IPv4 connection.
  if (six && (is_mapped(segment.key.source()) || is_mapped(segment.key.destination()))) return Drop::kMartian;
  segment.packet = packet.first(ip_length(packet.data()));
  const uint8_t* header = &packet[segment.transport];
  segment.sequence = load_be32(header + kSequence);
  segment.acknowledgment = load_be32(header + kAcknowledgment);
  segment.window = load<Be16>(header + kWindow).value();
  segment.flags = header[kFlags];
  segment.payload = segment.packet.subspan(segment.transport + header_size(header));
  return Drop::kNone;
}

Options Segment::options() const {
  Options found;
  Bytes rest(packet.data() + transport + kSize, payload.data());
  while (!rest.empty() && rest[0] != kEndOfOptions) {
    const uint8_t kind = rest[0];
    const size_t size = kind == kNoOperation ? 1 : rest.size() > 1 && rest[1] > 1 ? rest[1] : SIZE_MAX;
    if (size > rest.size()) break;
    if (kind == kMssKind && size == 4) found.mss = load<Be16>(&rest[2]).value();
    if (kind == kScaleKind && size == 3) found.scale = std::min(rest[2], kLargestScale);
    if (kind == kSackPermittedKind && size == 2) found.sack_permitted = true;
    if (kind == kTimestampsKind && size == 10) {
      found.timestamps = {load_be32(&rest[2]), load_be32(&rest[6])};
      found.timestamps_at = &rest[2] - packet.data();
    }
    rest = rest.subspan(size);
  }
  return found;
}

bool Segment::checksum_holds() const { return segment_checksum(packet, transport) == 0; }

edge::Datagram make_segment(const Header& header, Bytes payload, std::optional<Timestamps> timestamps,
                            std::span<const SackBlock> blocks) {
  const FlowKey6& key = header.key;
  const bool four = is_mapped(key.source());
  const size_t transport = four ? ip::kSize : ip6::kSize;
  const size_t size = kSize + (timestamps ? 12 : 0) + (blocks.empty() ? 0 : 4 + 8 * blocks.size());
  edge::Datagram packet(transport + size + payload.size());
  if (four) {
    ip::write_header(packet.data(), packet.size(), ip::kTcp, unmapped<Ipv4>(key.source()),
                     unmapped<Ipv4>(key.destination()));
  } else {
    ip6::write_header(packet.data(), packet.size(), ip::kTcp, key.source(), key.destination());
  }
  Writer out(&packet[transport]);
  auto put_numbers = [&](uint32_t one, uint32_t other) {
    out.put(__builtin_bswap32(one));
    out.put(__builtin_bswap32(other));
  };
  auto begin_option = [&](uint8_t kind, size_t length) {
    out.put(std::array<uint8_t, 4>{kNoOperation, kNoOperation, kind, static_cast<uint8_t>(length)});
  };
  out.put(key.ports());
  put_numbers(header.sequence, header.acknowledgment);
  out.put(Be16::of(size / 4 << 12 | header.flags));
  out.put(Be16::of(header.window));
  out.put<uint32_t>(0);
  if (timestamps) {
    begin_option(kTimestampsKind, 10);
    put_numbers(timestamps->value, timestamps->echo);
  }
  if (!blocks.empty()) begin_option(kSack, 2 + 8 * blocks.size());
  for (const SackBlock& block : blocks) put_numbers(block.first, block.end);
  out.put_bytes(payload);
  mend_segment(packet, transport);
  return packet;
}

void mend_segment(std::span<uint8_t> packet, size_t transport) {
  if (is_ipv6(packet)) {
    store(&packet[ip6::kPayloadLength], Be16::of(packet.size() - ip6::kSize));
  } else {
    store(&packet[ip::kLength], Be16::of(packet.size()));
    set_checksum(packet.first(transport), ip::kChecksum);
  }
  store<uint16_t>(&packet[transport + kChecksum], 0);
  store(&packet[transport + kChecksum], segment_checksum(packet, transport));
}

std::string host_text(const Ipv6& address) {
  return is_mapped(address) ? to_string(unmapped<Ipv4>(address)) : to_string(address);
}

std::string endpoint_text(const Ipv6& address, Be16 port) {
  return is_mapped(address) ? to_string(unmapped<Ipv4>(address), port) : to_string(address, port);
}

}  // namespace flowkeel::tcp
