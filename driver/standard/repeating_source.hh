// The base of InfiniteSource and RatedSource, which emit one packet again and again.
#pragma once
#include "driver/standard/source.hh"

namespace flowkeel::driver {

/// Provides the keywords LENGTH, DATASIZE and TIMESTAMP, and the handlers data, length, limit and reset.
class RepeatingSource : public PacketSource {
 public:
  void add_handlers() override;

 protected:
  int complete(Args& args);
  /// Up to `max` copies, as far as the limit allows.
  PacketBatch* repeat(unsigned max);
  bool at_limit() const { return _limit >= 0 && _count >= uint64_t(_limit); }
  int packet_length() const { return _packet.length(); }

  String _data = "Flowkeel sends this text in each packet when a source is given no DATA.";
  int64_t _limit = -1;

 private:
  static constexpr int longest_packet = 1 << 20;
  void compose();
  void reset();

  String _packet;
  int _length = -1;
  bool _timestamp = true;
};

}  // namespace flowkeel::driver
