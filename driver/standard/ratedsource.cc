/*
=c
RatedSource([DATA, RATE, LIMIT, ACTIVE, keywords])

=s basicsources
emits one packet at a steady rate

=d
Like InfiniteSource, but spaces its packets evenly and sleeps between them. After a delay it catches up on at most
20 milliseconds' worth.

Keywords:

  DATA       The packet's bytes. By default, a text of more than 64.
  RATE       Packets a second. Default 10.
  BANDWIDTH  Sets RATE from the packet's length, as in 10Mbps.
  LIMIT      End after this many packets, unless it is negative. Default -1.
  ACTIVE     If false, emit nothing. Default true.
  LENGTH     Repeat or cut DATA to this length, at most 1 MiB.
  DATASIZE   An older name for LENGTH.
  STOP       At the end, stop the driver. Default false.
  END_CALL   At the end, call this write handler. Not with STOP.
  TIMESTAMP  Set the timestamp annotation. Default true.

=h count r
Packets emitted.

=h reset w
Clears the count, so that LIMIT more are emitted.

=h data rw

=h length rw

=h limit rw

=h active rw

=h rate rw

=e
  RatedSource(LENGTH 60, RATE 1000, LIMIT 100, STOP true) -> Discard;
*/
#include <cmath>

#include "driver/standard/repeating_source.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class RatedSource final : public RepeatingSource {
 public:
  const char* class_name() const override { return "RatedSource"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    _burst = 32;
    uint64_t bandwidth = 0;
    Args args(conf, this, errh);
    args.read_p("DATA", _data).read_p("RATE", _rate).read_p("LIMIT", _limit).read_p("ACTIVE", _active);
    if (complete(args.read("BANDWIDTH", BandwidthArg(), bandwidth)) < 0) return -1;
    if (bandwidth)
      _rate = std::max<uint64_t>(1, std::min<uint64_t>(bandwidth / std::max(packet_length(), 1), UINT32_MAX));
    return 0;
  }

  void add_handlers() override {
    RepeatingSource::add_handlers();
    add_setting<&RatedSource::_rate, &RatedSource::wake>(this, "rate");
  }

 private:
  static constexpr double catch_up_seconds = 0.02;

  PacketBatch* generate(unsigned max) override {
    if (at_limit()) {
      finish();
      return nullptr;
    }
    const Timestamp now = Timestamp::recent_steady();
    // A pulled source may be asked from threads whose clocks were read at different times.
    if (_filled_at && now > _filled_at)
      _tokens = std::min(_tokens + (now - _filled_at).doubleval() * _rate, 1 + catch_up_seconds * _rate);
    _filled_at = std::max(_filled_at, now);
    if (!_rate) {
      wait_until(now + Timestamp::make_sec(3600));
      return nullptr;
    }
    if (_tokens < 1) {
      wait_until(now + Timestamp::make_nsec(std::llround((1 - _tokens) / _rate * 1e9) + 1));
      return nullptr;
    }

    PacketBatch* batch = repeat(static_cast<unsigned>(std::min<double>(max, _tokens)));
    if (batch) _tokens -= batch->count();
    return batch;
  }

  uint32_t _rate = 10;
  double _tokens = 1;
  Timestamp _filled_at;
};

EXPORT_ELEMENT(RatedSource)

}  // namespace
}  // namespace flowkeel::driver
