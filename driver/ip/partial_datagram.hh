// The fragments of one IPv4 datagram that have arrived so far (RFC 791, 3.2).
#pragma once
#include <click/vector.hh>

#include "driver/ip/datagram.hh"

namespace flowkeel::driver {

/// It copies what it needs, so that a device's buffers are never held while a fragment is awaited.
class PartialDatagram {
 public:
  /// Whether a whole fragment could be part of any datagram.
  static bool plausible(const Datagram& fragment);
  /// False, with nothing changed, if the fragment disagrees with the others about the datagram's end or would
  /// make it too long. Where fragments overlap, the later one's bytes count.
  bool add(const Packet* fragment);
  bool complete() const { return _has_end && _ranges.size() == 1 && _ranges[0].begin == 0; }
  /// Missing bytes are zero. Null if memory is short.
  WritablePacket* assemble() const;

  size_t memory() const {
    return _front.capacity() + _payload.capacity() + _ranges.capacity() * sizeof(Range);
  }
  uint16_t longest_fragment() const { return _longest; }
  /// The byte ranges that have arrived.
  String unparse() const;

 private:
  struct Range {
    uint16_t begin, end;
  };

  void keep_front(const Packet* fragment);
  void cover(Range range);

  Vector<uint8_t> _payload;
  Vector<Range> _ranges;  // in order, and not touching
  bool _has_end = false;
  uint16_t _longest = 0;

  // Of the fragment at offset 0, or until that comes, of the first to arrive.
  Vector<uint8_t> _front;  // from the start of the data or the MAC header to the end of the IP header
  int _data_at = 0, _mac_at = -1, _header_at = 0;
  uint8_t _annotations[Packet::anno_size] = {};
  Packet::PacketType _type = Packet::HOST;
  Timestamp _latest;
};

}  // namespace flowkeel::driver
