/*
=c
Counter([I<keywords> COUNT_CALL, BYTE_COUNT_CALL])

=d
Counts the packets and bytes that pass. Only one thread at a time may send packets through it.

=item COUNT_CALL, BYTE_COUNT_CALL
`N HANDLER [VALUE]': call the write handler once the count reaches N, before that packet is emitted.

=h count, byte_count r
=h rate, byte_rate, bit_rate r
Per second, averaged over about the last second.
=h reset, reset_counts w
=h count_call, byte_count_call w
*/
#include <click/handlercall.hh>
#include <cmath>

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

  void call_if_due() {
    if (likely(!reaches_threshold(0))) return;
    called = true;
    call.call_write(ErrorHandler::default_handler());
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

  void push_batch(int, PacketBatch* batch) override {
    const uint64_t bytes = bytes_in(batch);
    if (likely(!_packets.reaches_threshold(batch->count()) && !_bytes.reaches_threshold(bytes))) {
      count(batch->count(), bytes);
      return output(0).push_batch(batch);
    }
    FOR_EACH_PACKET_SAFE (batch, packet) {
      count(1, packet->length());
      output(0).push_batch(PacketBatch::make_from_packet(packet));
    }
  }

  PacketBatch* pull_batch(int, unsigned max) override {
    const auto armed = [](const Tally& tally) { return tally.call && !tally.called; };
    PacketBatch* batch = input(0).pull_batch(armed(_packets) || armed(_bytes) ? 1 : max);
    if (batch) count(batch->count(), bytes_in(batch));
    return batch;
  }

 private:
  static constexpr Timestamp averaging_step = Timestamp::make_msec(10);

  static uint64_t bytes_in(PacketBatch* batch) {
    uint64_t bytes = 0;
    FOR_EACH_PACKET (batch, packet) bytes += packet->length();
    return bytes;
  }

  static int write_call(const String& text, Element* counter, void* target, ErrorHandler* errh) {
    Tally changed = *static_cast<Tally*>(target);
    if (changed.set_call(text, errh) < 0 || changed.call.initialize_write(counter, errh) < 0) return -1;
    *static_cast<Tally*>(target) = changed;
    return 0;
  }

  void count(uint64_t packets, uint64_t bytes) {
    update_rates();
    _packets.total += packets;
    _bytes.total += bytes;
    _packets.call_if_due();
    _bytes.call_if_due();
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

  Tally _packets, _bytes;
  Timestamp _averaged_at;
  double _weight = 0;
};

EXPORT_ELEMENT(Counter)

}  // namespace
}  // namespace flowkeel::driver
