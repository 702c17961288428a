/*
=c
AverageCounter([IGNORE])

=s counters
measures the mean rate

=d
Counts the packets and bytes that pass, and gives their rates from the first packet to the latest, over at least a
millisecond. Any number of threads may share it.

Keywords:

  IGNORE  Leave out this long a time from the first packet on. Default 0.

=h count r

=h byte_count r

=h rate r
Packets a second.

=h byte_rate r
Bytes a second.

=h reset w
Starts again.

=e
  InfiniteSource(LIMIT 1000, STOP true) -> AverageCounter -> Discard;
*/
#include <click/master.hh>
#include <optional>

#include "driver/runtime/optional_lock.hh"
#include "driver/standard/batches.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class AverageCounter final : public Element {
 public:
  const char* class_name() const override { return "AverageCounter"; }
  const char* port_count() const override { return PORTS_1_1; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    _lock.enable(master()->nthreads() > 1);
    return Args(conf, this, errh).read_p("IGNORE", _ignored).complete();
  }

  void add_handlers() override {
    add_data_handlers("count", Handler::f_read, &_packets);
    add_data_handlers("byte_count", Handler::f_read, &_bytes);
    add_getter<&AverageCounter::packet_rate>(this, "rate");
    add_getter<&AverageCounter::byte_rate>(this, "byte_rate");
    add_button<&AverageCounter::reset>(this, "reset");
  }

  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    const Timestamp now = Timestamp::recent_steady();
    const uint64_t bytes = bytes_in(batch);
    const OptionalLock::Guard guard(_lock);
    if (!_start) _start = now + _ignored;
    // Another thread's clock may have been read a little later.
    _latest = std::max(_latest, now);
    if (_latest < *_start) return batch;
    _packets += batch->count();
    _bytes += bytes;
    return batch;
  }

 private:
  double rate_of(uint64_t total) const {
    const Timestamp span = std::max(_latest - _start.value_or(_latest), Timestamp::make_msec(1));
    return static_cast<double>(total) / span.doubleval();
  }
  double packet_rate() const { return rate_of(_packets); }
  double byte_rate() const { return rate_of(_bytes); }

  void reset() {
    _packets = _bytes = 0;
    _start.reset();
  }

  OptionalLock _lock;
  Timestamp _ignored, _latest;
  std::optional<Timestamp> _start;
  uint64_t _packets = 0, _bytes = 0;
};

EXPORT_ELEMENT(AverageCounter)

}  // namespace
}  // namespace flowkeel::driver
