#include "driver/io/offload.hh"

#include <clicknet/ether.h>
#include <clicknet/ip.h>
#include <clicknet/tcp.h>

#include <optional>

#include <flowkeel/net/checksum.hh>

namespace flowkeel::driver {
namespace {

uint16_t load16(const unsigned char* at) { return at[0] << 8 | at[1]; }

void store16(unsigned char* at, size_t value) {
  at[0] = static_cast<unsigned char>(value >> 8);
  at[1] = static_cast<unsigned char>(value);
}

/// Zero means "no checksum" to UDP (RFC 768), so there it is sent as all ones.
void store_checksum(unsigned char* at, uint64_t sum, bool udp) {
  uint16_t checksum = ~fold(sum);
  if (udp && !checksum) checksum = 0xFFFF;
  memcpy(at, &checksum, sizeof checksum);
}

constexpr size_t udp_checksum_offset = 6, tcp_checksum_offset = 16;

struct FrameLayout {
  size_t network, transport, payload;
  bool ipv6, tcp;
};

std::optional<FrameLayout> find_headers(std::span<const unsigned char> frame, bool tcp) {
  const auto has = [&](size_t offset, size_t length) { return offset + length <= frame.size(); };
  size_t at = 12;
  while (has(at, 2) && (load16(&frame[at]) == ETHERTYPE_8021Q || load16(&frame[at]) == 0x88A8)) at += 4;
  const size_t network = at + 2;
  if (!has(network, 20)) return std::nullopt;
  const bool ipv6 = load16(&frame[at]) == ETHERTYPE_IP6;
  if (!ipv6 && (load16(&frame[at]) != ETHERTYPE_IP || (frame[network] & 0xF) < 5)) return std::nullopt;

  int protocol = frame[network + (ipv6 ? 6 : 9)];
  at = network + (ipv6 ? 40 : (frame[network] & 0xF) * 4);
  for (; ipv6 && (protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_DSTOPTS) && has(at, 8);
       at += 8 + 8 * frame[at + 1])
    protocol = frame[at];
  if (protocol != (tcp ? IP_PROTO_TCP : IP_PROTO_UDP) || !has(at, tcp ? 20 : 8)) return std::nullopt;
  const size_t length = tcp ? (frame[at + 12] >> 4) * 4 : 8;
  if ((tcp && length < 20) || !has(at, length)) return std::nullopt;
  return FrameLayout{network, at, at + length, ipv6, tcp};
}

/// Turns a copy of the large frame's headers, followed by the payload from `offset`, into a valid frame.
void finish_segment(WritablePacket* segment, const FrameLayout& layout, unsigned index, size_t offset,
                    bool last) {
  unsigned char* ip = segment->data() + layout.network;
  unsigned char* transport = segment->data() + layout.transport;
  const size_t transport_length = segment->length() - layout.transport;
  if (layout.ipv6) {
    store16(ip + 4, segment->length() - layout.network - 40);
  } else {
    store16(ip + 2, segment->length() - layout.network);
    store16(ip + 4, load16(ip + 4) + index);
    store16(ip + 10, 0);
    store_checksum(ip + 10, sum_words({ip, transport}), false);
  }
  if (layout.tcp) {
    const uint32_t sequence = (uint32_t{load16(transport + 4)} << 16 | load16(transport + 6)) + offset;
    store16(transport + 4, sequence >> 16);
    store16(transport + 6, sequence);
    transport[13] &= ~((last ? 0 : TH_FIN | TH_PUSH) | (index ? TH_CWR : 0));
  } else {
    store16(transport + 4, transport_length);
  }
  unsigned char* checksum = transport + (layout.tcp ? tcp_checksum_offset : udp_checksum_offset);
  store16(checksum, 0);
  const uint64_t pseudo_header = (layout.ipv6 ? sum_words({ip + 8, 32}) : sum_words({ip + 12, 8})) +
                                 htons(layout.tcp ? IP_PROTO_TCP : IP_PROTO_UDP) + htons(transport_length);
  store_checksum(checksum, pseudo_header + sum_words({transport, transport_length}), !layout.tcp);
}

bool segment_frame(std::span<const unsigned char> frame, const OffloadHeader& offload, uint32_t headroom,
                   BatchBuilder& frames) {
  const int type = offload.gso_type & ~OffloadHeader::gso_ecn;
  const bool tcp = type == OffloadHeader::gso_tcp4 || type == OffloadHeader::gso_tcp6;
  const auto layout = tcp || type == OffloadHeader::gso_udp ? find_headers(frame, tcp) : std::nullopt;
  if (!layout || !offload.segment_size) return false;
  if (offload.flags & OffloadHeader::needs_checksum && offload.checksum_start != layout->transport)
    return false;

  const std::span payload = frame.subspan(layout->payload);
  for (size_t index = 0, offset = 0; offset < payload.size() || index == 0;
       ++index, offset += offload.segment_size) {
    const size_t length = std::min<size_t>(offload.segment_size, payload.size() - offset);
    WritablePacket* segment = Packet::make(headroom, nullptr, layout->payload + length, 0);
    if (!segment) return false;
    memcpy(segment->data(), frame.data(), layout->payload);
    memcpy(segment->data() + layout->payload, payload.data() + offset, length);
    finish_segment(segment, *layout, index, offset, offset + length == payload.size());
    frames.append(segment);
  }
  return true;
}

}  // namespace

bool make_wire_frames(std::span<const unsigned char> frame, const OffloadHeader& offload, uint32_t headroom,
                      BatchBuilder& frames) {
  if (offload.gso_type != OffloadHeader::gso_none) return segment_frame(frame, offload, headroom, frames);
  const bool unfinished = offload.flags & OffloadHeader::needs_checksum;
  const size_t field = size_t{offload.checksum_start} + offload.checksum_offset;
  if (unfinished && field + 2 > frame.size()) return false;

  WritablePacket* packet = Packet::make(headroom, frame.data(), frame.size(), 0);
  if (!packet) return false;
  // The field already holds the sum of the pseudo-header.
  if (unfinished)
    store_checksum(
        packet->data() + field,
        sum_words({packet->data() + offload.checksum_start, frame.size() - offload.checksum_start}),
        offload.checksum_offset == udp_checksum_offset);
  frames.append(packet);
  return true;
}

}  // namespace flowkeel::driver
