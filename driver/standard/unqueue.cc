/*
=c
Unqueue([BURST, keywords])

=s shaping
turns pull into push

=d
Pulls packets and pushes them on. It sleeps while there are none.

Keywords:

  BURST   Packets to pull in one turn, of which at most 1024 count; a negative number means that many. Default 32.
  ACTIVE  If false, it does not pull. Default true.
  LIMIT   Stop after this many packets, unless it is negative. Default -1.

=h count r
Packets passed.

=h reset w
Clears the count, so that LIMIT more may pass.

=h reset_counts w
The same.

=h active rw

=h limit rw

=h burst rw

=e
  Idle -> Queue -> Unqueue -> Discard;
*/
#include "driver/standard/drain.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class Unqueue final : public Drain {
 public:
  const char* class_name() const override { return "Unqueue"; }
  const char* port_count() const override { return PORTS_1_1; }
  const char* processing() const override { return PULL_TO_PUSH; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    return Args(conf, this, errh)
        .read_p("BURST", _burst)
        .read("ACTIVE", _active)
        .read("LIMIT", _limit)
        .complete();
  }

  void add_handlers() override {
    Drain::add_handlers();
    add_data_handlers("count", Handler::f_read, &_count);
    add_button<&Unqueue::reset>(this, "reset");
    add_button<&Unqueue::reset>(this, "reset_counts");
    add_setting<&Unqueue::_active, &Unqueue::wake>(this, "active");
    add_setting<&Unqueue::_limit, &Unqueue::wake>(this, "limit");
    add_setting<&Unqueue::_burst, &Unqueue::wake>(this, "burst");
  }

  void push_batch(int, PacketBatch* batch) override {
    _count += batch->count();
    output(0).push_batch(batch);
  }

 private:
  unsigned appetite() override {
    const int64_t burst = _burst < 0 ? longest_turn : std::min<int64_t>(_burst, longest_turn);
    const int64_t left = _limit < 0 ? burst : std::max<int64_t>(_limit - _count, 0);
    return _active ? std::min(burst, left) : 0;
  }
  void wake() { _task.reschedule(); }
  void reset() {
    _count = 0;
    wake();
  }

  int64_t _burst = default_burst, _limit = -1, _count = 0;
  bool _active = true;
};

EXPORT_ELEMENT(Unqueue)

}  // namespace
}  // namespace flowkeel::driver
