// From a packet to the values of summary fields, and back.
#pragma once
#include <click/packet.hh>
#include <click/vector.hh>
#include <span>

#include "driver/summary/fields.hh"

namespace flowkeel::driver::summary {

/// A packet's layers, as far as they are present and sound.
class Dissection {
 public:
  Dissection(const Packet* packet, bool use_extra_length, bool careful_about_truncation);

  /// Empty if the packet has no such field.
  std::optional<Value> value(const Field& field) const;
  /// What is wrong with the IP or transport header, in the words of a `!bad` line.
  const String& fault() const { return _fault; }
  int icmp_type() const { return _protocol == IPPROTO_ICMP && !_transport.empty() ? _transport[0] : 0; }

 private:
  using Bytes = std::span<const unsigned char>;

  void find_ip(bool careful_about_truncation);
  void find_transport(uint32_t length);
  Bytes header(Place place) const;
  std::optional<Value> payload_value(const Field& field) const;

  const Packet* _packet;
  uint32_t _extra_length;
  Bytes _ip, _transport, _payload;  // each runs to the end of what was captured
  uint64_t _ip_length, _payload_length;
  int _protocol = -1;  // unless a transport header is here
  uint32_t _tcp_header_length = 0;
  String _fault;
};

/// What one line of a dump says. A later value of a field overrides an earlier one.
using Record = Vector<std::pair<const Field*, Value>>;

/// The last number that the record has for that place.
std::optional<uint64_t> number_at(const Record& record, Place place);
/// With `checksum`, the packet has all the bytes that its header claims, and right checksums.
Packet* make_packet(const Record& record, uint8_t default_protocol, bool checksum);

}  // namespace flowkeel::driver::summary
