// Bounds-checked views of the headers that earlier elements have marked in a packet.
#pragma once
#include <clicknet/icmp.h>

#include <algorithm>
#include <click/packet.hh>
#include <flowkeel/net/headers.hh>

namespace flowkeel::driver {

inline uint16_t load_be16(const uint8_t* at) { return load<Be16>(at).value(); }
inline void store_be16(uint8_t* at, uint16_t value) { store(at, Be16::of(value)); }

/// From a header mark to the packet's end. Empty if the mark is not set, or the packet was cut before it.
inline Bytes bytes_from(const Packet* packet, const unsigned char* mark) {
  return mark && mark < packet->end_data() ? Bytes(mark, packet->end_data()) : Bytes();
}

/// A packet's IPv4 datagram, of which perhaps only the start is there. The other members need it to be true.
class Datagram {
 public:
  explicit Datagram(Bytes bytes) : _bytes(bytes) {}
  explicit Datagram(const Packet* packet) : Datagram(bytes_from(packet, packet->network_header())) {}

  /// Whether the whole header is there, options included.
  explicit operator bool() const {
    return _bytes.size() >= ip::kSize && header_size() >= ip::kSize && header_size() <= _bytes.size();
  }
  /// Whether all that the length field promises is there.
  bool whole() const { return length() >= header_size() && length() <= _bytes.size(); }

  Bytes bytes() const { return _bytes; }
  size_t header_size() const { return ip::header_size(_bytes.data()); }
  Bytes header() const { return _bytes.first(header_size()); }
  size_t length() const { return ip::length(_bytes.data()); }
  /// What is there of the payload, without link padding.
  Bytes payload() const {
    return _bytes.first(std::clamp(length(), header_size(), _bytes.size())).subspan(header_size());
  }

  uint8_t protocol() const { return _bytes[ip::kProtocol]; }
  uint16_t id() const { return load_be16(&_bytes[4]); }
  IPAddress source() const { return IPAddress(&_bytes[ip::kSource]); }
  IPAddress destination() const { return IPAddress(&_bytes[ip::kDestination]); }
  bool is_fragment() const { return ip::is_fragment(_bytes.data()); }
  bool has_flag(uint16_t flag) const { return ip::fragment_field(_bytes.data()) & flag; }
  /// In bytes.
  size_t fragment_offset() const { return (ip::fragment_field(_bytes.data()) & ip::kOffsetMask) * size_t{8}; }

  /// As much of the payload as its UDP header claims. Empty if that is impossible, or more than is there.
  Bytes udp_message() const {
    const Bytes all = payload();
    const size_t claimed = all.size() >= udp::kSize ? load_be16(&all[udp::kLength]) : 0;
    return claimed >= udp::kSize && claimed <= all.size() ? all.first(claimed) : Bytes();
  }
  /// The checksum of TCP or UDP bytes and their pseudo-header: 0 if they hold the right one.
  uint16_t transport_checksum(Bytes segment) const {
    return click_in_cksum_pseudohdr(checksum(segment), reinterpret_cast<const click_ip*>(_bytes.data()),
                                    static_cast<int>(segment.size()));
  }

 private:
  Bytes _bytes;
};

/// Whether messages of this type quote the packet that caused them.
inline bool is_icmp_error(int type) {
  return type == ICMP_UNREACH || type == ICMP_SOURCEQUENCH || type == ICMP_REDIRECT ||
         type == ICMP_TIMXCEED || type == ICMP_PARAMPROB;
}

inline bool is_link_broadcast(const Packet* packet) {
  return packet->packet_type_anno() == Packet::BROADCAST || packet->packet_type_anno() == Packet::MULTICAST;
}

inline void set_header_checksum(uint8_t* header) {
  set_checksum({header, ip::header_size(header)}, ip::kChecksum);
}

/// Zero means "no checksum" to UDP (RFC 768), so there it is sent as all ones.
inline void store_udp_checksum(uint8_t* field, uint16_t value) {
  store<uint16_t>(field, value ? value : 0xFFFF);
}

}  // namespace flowkeel::driver
