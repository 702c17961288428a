#include <flowkeel/edge/datagrams.hh>

#include <algorithm>
#include <utility>

namespace flowkeel::edge {
namespace {

constexpr size_t kLongestError = 576;  // RFC 1812, 4.3.2.3

Datagram ipv4_icmp(Ipv4 source, Ipv4 destination, Bytes header, Bytes body) {
  Datagram datagram(ip::kSize + header.size() + body.size());
  ip::write_header(datagram.data(), datagram.size(), ip::kIcmp, source, destination);
  Writer out(&datagram[ip::kSize]);
  out.put_bytes(header);
  out.put_bytes(body);
  set_checksum(std::span(datagram).subspan(ip::kSize), icmp::kChecksum);
  return datagram;
}

// The header of every fragment but the first has only the options whose "copied" bit is set (RFC 791).
Datagram later_header(Bytes header) {
  Datagram result(header.begin(), header.begin() + ip::kSize);
  for (size_t at = ip::kSize; at + 1 < header.size() && header[at] != 0;) {
    size_t size = header[at] == 1 ? 1 : header[at + 1];
    if (size == 0 || at + size > header.size()) break;
    if ((header[at] & 0x80) != 0) result.insert(result.end(), &header[at], &header[at] + size);
    at += size;
  }
  result.resize((result.size() + 3) / 4 * 4);
  result[0] = 0x40 | result.size() / 4;
  return result;
}

std::vector<Datagram> ipv4_fragments(Bytes packet, size_t mtu) {
  Bytes first = packet.first(ip::header_size(packet.data()));
  Datagram later = later_header(first);
  Bytes payload = packet.subspan(first.size());
  uint16_t field = ip::fragment_field(packet.data());
  std::vector<Datagram> result;
  if ((field & ip::kOffsetMask) * size_t{8} + packet.size() > UINT16_MAX || first.size() + 8 > mtu)
    return result;
  for (size_t at = 0; at < payload.size();) {
    Bytes header = at == 0 ? first : Bytes(later);
    size_t size = std::min(payload.size() - at, (mtu - header.size()) / 8 * 8);
    Datagram& piece = result.emplace_back(header.begin(), header.end());
    piece.insert(piece.end(), &payload[at], &payload[at] + size);
    store(&piece[ip::kLength], Be16::of(piece.size()));
    bool more = at + size < payload.size();
    store(&piece[ip::kFragment], Be16::of((field + at / 8) | (more ? ip::kMoreFragments : 0)));
    set_checksum(std::span(piece).first(header.size()), ip::kChecksum);
    at += size;
  }
  return result;
}

// RFC 8200, 4.5. Every piece repeats the headers up to the Fragment header.
std::vector<Datagram> ipv6_fragments(Bytes packet, size_t mtu) {
  std::vector<Datagram> result;
  ip6::Layers layers;
  if (ip6::walk(packet, layers) != Drop::kNone || layers.fragment == 0) return result;
  Bytes header = packet.first(layers.fragment + ip6::kFragmentSize);
  Bytes payload = packet.subspan(header.size());
  size_t offset = layers.fragment_field & ip6::kOffsetMask;
  // Only the first fragment need have brought the extension headers. Repeating long ones before a few bytes each
  // would turn 64 KB into 10 MB.
  size_t least_data = std::max<size_t>(layers.fragment - ip6::kSize, 8);
  if (header.size() + least_data > mtu || offset + payload.size() > UINT16_MAX) return result;
  for (size_t at = 0; at < payload.size();) {
    size_t size = std::min(payload.size() - at, (mtu - header.size()) / 8 * 8);
    Datagram& piece = result.emplace_back(header.begin(), header.end());
    piece.insert(piece.end(), &payload[at], &payload[at] + size);
    store(&piece[ip6::kPayloadLength], Be16::of(piece.size() - ip6::kSize));
    bool more = at + size < payload.size();
    store(&piece[layers.fragment + ip6::kFragmentField],
          Be16::of((layers.fragment_field + at) | (more ? ip6::kMoreFragments : 0)));
    at += size;
  }
  return result;
}

template <class Address>
bool between_hosts(const uint8_t* addresses) {
  return load<Address>(addresses).routable() && load<Address>(addresses + sizeof(Address)).routable();
}

// Zero when `segment` holds its correct checksum. The pseudo-headers of the two versions sum alike.
uint16_t tcp_checksum(Bytes packet, Bytes segment) {
  Bytes addresses = is_ipv6(packet) ? packet.subspan(ip6::kSource, 2 * sizeof(Ipv6))
                                    : packet.subspan(ip::kSource, 2 * sizeof(Ipv4));
  return ~fold(sum_words(addresses) + Be16::of(segment.size()).raw + Be16::of(ip::kTcp).raw +
               sum_words(segment));
}

// Empty unless `packet` is a whole TCP segment from one host to another.
Bytes tcp_segment(Bytes packet) {
  if (is_ipv6(packet)) {
    ip6::Layers layers;
    bool whole = ip6::walk(packet, layers) == Drop::kNone && layers.fragment_field == 0;
    if (!whole || layers.protocol != ip::kTcp || !between_hosts<Ipv6>(&packet[ip6::kSource])) return {};
    return packet.subspan(layers.transport);
  }
  if (ip::is_fragment(packet.data()) || packet[ip::kProtocol] != ip::kTcp) return {};
  return between_hosts<Ipv4>(&packet[ip::kSource]) ? packet.subspan(ip::header_size(packet.data())) : Bytes();
}

}  // namespace

Datagram icmp_datagram(const Ipv6& source, const Ipv6& destination, Bytes header, Bytes body) {
  Datagram datagram(ip6::kSize + header.size() + body.size());
  ip6::write_header(datagram.data(), datagram.size(), ip6::kIcmp, source, destination);
  Writer out(&datagram[ip6::kSize]);
  out.put_bytes(header);
  out.put_bytes(body);
  ip6::set_transport_checksum(datagram.data(), ip6::kIcmp, std::span(datagram).subspan(ip6::kSize),
                              icmp::kChecksum);
  return datagram;
}

Datagram echo_reply(Bytes request) {
  if (is_ipv6(request)) {
    ip6::Layers layers;
    if (ip6::walk(request, layers) != Drop::kNone) return {};
    Bytes message = request.subspan(layers.transport);
    if (message.size() < icmp::kSize || ip6::transport_checksum(request.data(), ip6::kIcmp, message) != 0)
      return {};
    const uint8_t type_and_code[] = {icmp6::kEchoReply, 0};
    return icmp_datagram(load<Ipv6>(&request[ip6::kDestination]), load<Ipv6>(&request[ip6::kSource]),
                         type_and_code, message.subspan(2));
  }
  Bytes message = request.subspan(ip::header_size(request.data()));
  if (message.size() < icmp::kSize || checksum(message) != 0) return {};
  const uint8_t type_and_code[] = {icmp::kEchoReply, 0};
  return ipv4_icmp(load<Ipv4>(&request[ip::kDestination]), load<Ipv4>(&request[ip::kSource]), type_and_code,
                   message.subspan(2));
}

Datagram icmp_error(Bytes cause, Ipv4 source, uint8_t type, uint8_t code, uint16_t mtu) {
  // Never about a later fragment, another error, or a packet that is not from one host to another (RFC 1812, 4.3.2.7).
  Bytes transport = cause.subspan(ip::header_size(cause.data()));
  if ((ip::fragment_field(cause.data()) & ip::kOffsetMask) != 0) return {};
  if (!between_hosts<Ipv4>(&cause[ip::kSource])) return {};
  if (cause[ip::kProtocol] == ip::kIcmp &&
      (transport.empty() || (transport[0] != icmp::kEcho && transport[0] != icmp::kEchoReply))) {
    return {};
  }
  uint8_t header[icmp::kSize] = {type, code};
  store(header + 6, Be16::of(mtu));
  Bytes quoted = cause.first(std::min(cause.size(), kLongestError - ip::kSize - icmp::kSize));
  return ipv4_icmp(source, load<Ipv4>(&cause[ip::kSource]), header, quoted);
}

Datagram icmp_error(Bytes cause, const Ipv6& source, uint8_t type, uint8_t code, uint16_t mtu) {
  // RFC 4443, 2.4 (e). Unlike in IPv4, a later fragment is answered: it may be the only one that is too big.
  constexpr uint8_t kRedirect = 137;
  auto sender = load<Ipv6>(&cause[ip6::kSource]);
  if (sender.multicast() || sender.raw[0] == 0) return {};
  if (load<Ipv6>(&cause[ip6::kDestination]).multicast() && type != icmp6::kTooBig) return {};
  ip6::Layers layers;
  if (ip6::walk(cause, layers) != Drop::kNone) return {};
  if (layers.protocol == ip6::kIcmp && (layers.fragment_field & ip6::kOffsetMask) == 0) {
    Bytes message = cause.subspan(layers.transport);
    if (message.empty() || icmp6::is_error(message[0]) || message[0] == kRedirect) return {};
  }
  uint8_t header[icmp::kSize] = {type, code};
  store(header + 6, Be16::of(mtu));
  Bytes quoted = cause.first(std::min(cause.size(), ip6::kLeastMtu - ip6::kSize - icmp::kSize));
  return icmp_datagram(source, sender, header, quoted);
}

Datagram tcp_reset(Bytes cause) {
  Bytes segment = tcp_segment(cause);
  if (segment.size() < tcp::kSize) return {};
  size_t header = tcp::header_size(segment.data());
  uint8_t flags = segment[tcp::kFlags];
  if (header < tcp::kSize || header > segment.size() || (flags & tcp::kRst) != 0) return {};
  if (tcp_checksum(cause, segment) != 0) return {};

  Datagram reset((is_ipv6(cause) ? ip6::kSize : ip::kSize) + tcp::kSize);
  if (is_ipv6(cause)) {
    ip6::write_header(reset.data(), reset.size(), ip::kTcp, load<Ipv6>(&cause[ip6::kDestination]),
                      load<Ipv6>(&cause[ip6::kSource]));
  } else {
    ip::write_header(reset.data(), reset.size(), ip::kTcp, load<Ipv4>(&cause[ip::kDestination]),
                     load<Ipv4>(&cause[ip::kSource]));
  }
  std::span<uint8_t> answer = std::span(reset).last(tcp::kSize);
  store(answer.data(), std::rotl(load<uint32_t>(segment.data()), 16));
  answer[tcp::kOffset] = tcp::kSize / 4 << 4;
  if ((flags & tcp::kAck) != 0) {
    answer[tcp::kFlags] = tcp::kRst;
    store(&answer[tcp::kSequence], load<uint32_t>(&segment[tcp::kAcknowledgment]));
  } else {
    answer[tcp::kFlags] = tcp::kRst | tcp::kAck;
    size_t length = segment.size() - header + std::popcount<uint8_t>(flags & (tcp::kSyn | tcp::kFin));
    store_be32(&answer[tcp::kAcknowledgment], load_be32(&segment[tcp::kSequence]) + length);
  }
  store(&answer[tcp::kChecksum], tcp_checksum(reset, answer));
  return reset;
}

bool may_fragment(Bytes packet) {
  if (!is_ipv6(packet)) return (ip::fragment_field(packet.data()) & ip::kDontFragment) == 0;
  ip6::Layers layers;
  return ip6::walk(packet, layers) == Drop::kNone && layers.fragment != 0;
}

void allow_fragmenting(Datagram& packet, uint32_t identification) {
  if (is_ipv6(packet)) {
    packet.insert(packet.begin() + ip6::kSize, ip6::kFragmentSize, 0);
    packet[ip6::kSize] = std::exchange(packet[ip6::kNextHeader], ip6::kFragment);
    store_be32(&packet[ip6::kSize + ip6::kFragmentId], identification);
    store(&packet[ip6::kPayloadLength], Be16::of(packet.size() - ip6::kSize));
  } else {
    store(&packet[kIpv4Identification], Be16::of(identification));
    store(&packet[ip::kFragment], Be16{});
    set_checksum(std::span(packet).first(ip::kSize), ip::kChecksum);
  }
}

std::vector<Datagram> fragments(Bytes packet, size_t mtu) {
  return is_ipv6(packet) ? ipv6_fragments(packet, mtu) : ipv4_fragments(packet, mtu);
}

}  // namespace flowkeel::edge
