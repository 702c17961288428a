/*
=c
Discard([keywords])

=s basicsources
frees packets

=d
Frees every packet. If its input is pull, it pulls whenever there are packets.

Keywords:

  ACTIVE  If false, it does not pull. Default true.
  BURST   Packets to pull in one turn, of which at most 1024 count; 0 means that many. Default 32.

=h count r
Packets freed.

=h reset_counts w

=h active rw
Only with a pull input.

=e
  InfiniteSource(LIMIT 10, STOP true) -> Discard;
*/
#include "driver/standard/batches.hh"
#include "driver/standard/drain.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class Discard final : public Drain {
 public:
  const char* class_name() const override { return "Discard"; }
  const char* port_count() const override { return PORTS_1_0; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    if (Args(conf, this, errh).read("ACTIVE", _active).read("BURST", _burst).complete() < 0) return -1;
    if (_burst == 0 || _burst > longest_turn) _burst = longest_turn;
    return _active || input_is_pull(0) ? 0 : errh->error("ACTIVE false needs a pull input");
  }

  void add_handlers() override {
    Drain::add_handlers();
    add_data_handlers("count", Handler::f_read, &_count);
    add_button<&Discard::reset>(this, "reset_counts");
    if (input_is_pull(0)) add_setting<&Discard::_active, &Discard::wake>(this, "active");
  }

  void push_batch(int, PacketBatch* batch) override {
    count_up(_count, batch->count());
    batch->kill();
  }

 private:
  unsigned appetite() override { return _active ? _burst : 0; }
  void reset() { _count = 0; }
  void wake() { _task.reschedule(); }

  uint64_t _count = 0;
  unsigned _burst = default_burst;
  bool _active = true;
};

EXPORT_ELEMENT(Discard)

}  // namespace
}  // namespace flowkeel::driver
