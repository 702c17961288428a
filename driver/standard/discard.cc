/*
=c
Discard([I<keywords> ACTIVE, BURST])

=d
Frees every packet. On a pull input it pulls BURST packets at a time (default 32) while ACTIVE (default true).

=h count r
=h reset_counts w
=h active rw
*/
#include "driver/standard/drain.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class Discard final : public Drain {
 public:
  const char* class_name() const override { return "Discard"; }
  const char* port_count() const override { return PORTS_1_0; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    if (Args(conf, this, errh)
            .read("ACTIVE", _active)
            .read("BURST", BoundedIntArg(1, 1024), _burst)
            .complete() < 0)
      return -1;
    return _active || input_is_pull(0) ? 0 : errh->error("ACTIVE false needs a pull input");
  }

  void add_handlers() override {
    add_data_handlers("count", Handler::f_read, &_count);
    add_button<&Discard::reset>(this, "reset_counts");
    if (input_is_pull(0)) add_setting<&Discard::_active, &Discard::wake>(this, "active");
  }

  void push_batch(int, PacketBatch* batch) override {
    _count += batch->count();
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
