/*
=c
Counter([keywords])

=s counters
counts packets and bytes

=d
Counts the packets and bytes that pass. Any number of threads may share it, though a call may then come a few
packets late. A hot-swap keeps the counts.

Keywords:

  COUNT_CALL       'N HANDLER [VALUE]': call that write handler once the count reaches N, before the packet goes on.
  BYTE_COUNT_CALL  The same for the byte count.

=h count r

=h byte_count r

=h rate r
Packets a second, averaged over about the last second.

=h byte_rate r

=h bit_rate r

=h reset w
Clears the counts and rates.

=h reset_counts w
The same.

=h count_call w
Takes a new COUNT_CALL. Without a handler, the former one stays.

=h byte_count_call w
The same for BYTE_COUNT_CALL.

=e
  InfiniteSource -> Counter(COUNT_CALL 100 stop) -> Discard;
*/
#include <click/handlercall.hh>
#include <click/master.hh>
#include <cmath>

#include "driver/runtime/optional_lock.hh"
#include "driver/standard/batches.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

/// A count, its moving average, and the call to make at a threshold.
struct Tally {
  static constexpr uint64_t never = UINT64_MAX;

  uint64_t total = 0, threshold = never;
  uint64_t averaged = 0;  // the total when `rate` was last updated
  double rate = 0;
  bool called = false;
  HandlerCall call;

  bool reaches_threshold(uint64_t more) const { return total + more >= threshold && !called; }

  /// Returns whether the call is now due, which it is only once.
  bool add(uint64_t more) {
    total += more;
    return unlikely(reaches_threshold(0)) && (called = true);
  }

  /// `N [HANDLER [VALUE]]`. Without a handler, the former one stays.
  int set_call(String text, ErrorHandler* errh) {
    if (!IntArg().parse(cp_shift_spacevec(text), threshold, errh)) return -1;
    if (text) call = HandlerCall(text);
    called = false;
    return call ? 0 : errh->error("expected a handler after the count");
  }
};

class Counter final : public Element {
 public:
  const char* class_name() const override { return "Counter"; }
  const char* port_count() const override { return PORTS_1_1; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    _lock.enable(master()->nthreads() > 1);
    String count_call, byte_call;
    if (Args(conf, this, errh)
            .read("COUNT_CALL", AnyArg(), count_call)
            .read("BYTE_COUNT_CALL", AnyArg(), byte_call)
            .complete() < 0)
      return -1;
    return (count_call && _packets.set_call(count_call, errh) < 0) ||
                   (byte_call && _bytes.set_call(byte_call, errh) < 0)
               ? -1
               : 0;
  }

  void add_handlers() override {
    add_data_handlers("count", Handler::f_read, &_packets.total);
    add_data_handlers("byte_count", Handler::f_read, &_bytes.total);
    add_getter<&Counter::packet_rate>(this, "rate");
    add_getter<&Counter::byte_rate>(this, "byte_rate");
    add_getter<&Counter::bit_rate>(this, "bit_rate");
    add_button<&Counter::reset>(this, "reset");
    add_button<&Counter::reset>(this, "reset_counts");
    add_write_handler("count_call", write_call, &_packets);
    add_write_handler("byte_count_call", write_call, &_bytes);
  }

  int initialize(ErrorHandler* errh) override {
    reset();
    for (Tally* tally : {&_packets, &_bytes})
      if (tally->call && tally->call.initialize_write(this, errh) < 0) return -1;
    return 0;
  }

  void take_state(Element* element, ErrorHandler*) override {
    auto* old = static_cast<Counter*>(element->cast(class_name()));
    if (!old) return;
    for (const auto& [tally, former] : {std::pair{&_packets, &old->_packets}, {&_bytes, &old->_bytes}}) {
      tally->total = tally->averaged = former->total;
      tally->called = former->called && former->threshold == tally->threshold;
    }
  }

  void push_batch(int, PacketBatch* batch) override {
    const uint64_t bytes = bytes_in(batch);
    if (likely(!reaches_threshold(batch->count(), bytes))) {
      count(batch->count(), bytes);
      return output(0).push_batch(batch);
    }
    FOR_EACH_PACKET_SAFE (batch, packet) {
      count(1, packet->length());
      output(0).push_batch(PacketBatch::make_from_packet(packet));
    }
  }

  PacketBatch* pull_batch(int, unsigned max) override {
    constexpr uint64_t longest_packet = 1 << 24;
    PacketBatch* batch = input(0).pull_batch(reaches_threshold(max, max * longest_packet) ? 1 : max);
    if (batch) count(batch->count(), bytes_in(batch));
    return batch;
  }

 private:
  static constexpr Timestamp averaging_step = Timestamp::make_msec(10);

  static int write_call(const String& text, Element* counter, void* target, ErrorHandler* errh) {
    Tally changed = *static_cast<Tally*>(target);
    if (changed.set_call(text, errh) < 0 || changed.call.initialize_write(counter, errh) < 0) return -1;
    *static_cast<Tally*>(target) = changed;
    return 0;
  }

  bool reaches_threshold(uint64_t packets, uint64_t bytes) {
    if (likely(!_packets.call && !_bytes.call)) return false;
    const OptionalLock::Guard guard(_lock);
    return _packets.reaches_threshold(packets) || _bytes.reaches_threshold(bytes);
  }

  void count(uint64_t packets, uint64_t bytes) {
    bool packets_due = false, bytes_due = false;
    {
      const OptionalLock::Guard guard(_lock);
      update_rates();
      packets_due = _packets.add(packets);
      bytes_due = _bytes.add(bytes);
    }
    // A handler waits for the other threads, so the lock must be free.
    if (packets_due) _packets.call.call_write(ErrorHandler::default_handler());
    if (bytes_due) _bytes.call.call_write(ErrorHandler::default_handler());
  }

  void update_rates() {
    const Timestamp elapsed = Timestamp::recent_steady() - _averaged_at;
    if (likely(elapsed < averaging_step)) return;
    _averaged_at += elapsed;
    // _weight is how much history there is, so that a young average is not pulled towards zero.
    const double seconds = elapsed.doubleval(), fresh = -std::expm1(-seconds);
    _weight += (1 - _weight) * fresh;
    for (Tally* tally : {&_packets, &_bytes}) {
      const double latest =
          static_cast<double>(tally->total - std::exchange(tally->averaged, tally->total)) / seconds;
      tally->rate += (latest - tally->rate) * fresh / _weight;
    }
  }

  double rate_of(const Tally& tally, int scale) {
    update_rates();
    return std::round(tally.rate * scale * 100) / 100;
  }
  double packet_rate() { return rate_of(_packets, 1); }
  double byte_rate() { return rate_of(_bytes, 1); }
  double bit_rate() { return rate_of(_bytes, 8); }

  void reset() {
    for (Tally* tally : {&_packets, &_bytes}) {
      tally->total = tally->averaged = 0;
      tally->rate = 0;
      tally->called = false;
    }
    _weight = 0;
    _averaged_at = Timestamp::recent_steady();
  }

  OptionalLock _lock;
  Tally _packets, _bytes;
  Timestamp _averaged_at;
  double _weight = 0;
};

EXPORT_ELEMENT(Counter)

}  // namespace
}  // namespace flowkeel::driver
