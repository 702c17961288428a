#include <flowkeel/edge/datagrams.hh>

#include <algorithm>

namespace flowkeel::edge {
namespace {

constexpr size_t kLongestError = 576;  // RFC 1812, 4.3.2.3

Datagram icmp_datagram(Ipv4 source, Ipv4 destination, Bytes header, Bytes body) {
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

}  // namespace

Datagram echo_reply(Bytes request) {
  Bytes message = request.subspan(ip::header_size(request.data()));
  if (checksum(message) != 0) return {};
  const uint8_t type_and_code[] = {icmp::kEchoReply, 0};
  return icmp_datagram(load<Ipv4>(&request[ip::kDestination]), load<Ipv4>(&request[ip::kSource]),
                       type_and_code, message.subspan(2));
}

Datagram icmp_error(Bytes cause, Ipv4 source, uint8_t type, uint8_t code, uint16_t mtu) {
  // Never about a later fragment or another error (RFC 1812, 4.3.2.7).
  Bytes transport = cause.subspan(ip::header_size(cause.data()));
  if ((ip::fragment_field(cause.data()) & ip::kOffsetMask) != 0) return {};
  if (cause[ip::kProtocol] == ip::kIcmp &&
      (transport.empty() || (transport[0] != icmp::kEcho && transport[0] != icmp::kEchoReply))) {
    return {};
  }
  uint8_t header[icmp::kSize] = {type, code};
  store(header + 6, Be16::of(mtu));
  Bytes quoted = cause.first(std::min(cause.size(), kLongestError - ip::kSize - icmp::kSize));
  return icmp_datagram(source, load<Ipv4>(&cause[ip::kSource]), header, quoted);
}

std::vector<Datagram> fragments(Bytes packet, size_t mtu) {
  Bytes first = packet.first(ip::header_size(packet.data()));
  Datagram later = later_header(first);
  Bytes payload = packet.subspan(first.size());
  uint16_t field = ip::fragment_field(packet.data());
  std::vector<Datagram> result;
  if ((field & ip::kOffsetMask) * size_t{8} + packet.size() > UINT16_MAX) return result;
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

}  // namespace flowkeel::edge
