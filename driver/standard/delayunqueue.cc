/*
=c
DelayUnqueue(DELAY)

=s shaping
pulls packets, and pushes each on a fixed time after its timestamp

=d
A packet with no timestamp gets the time at which it is pulled. Each leaves with the time at which it does so. While one
waits, the others stay upstream.

Keywords:

  DELAY  In seconds, or with a unit such as 'ms'.

=h delay rw

=e
  Idle -> Queue -> DelayUnqueue(50ms) -> Discard;
*/
#include <click/args.hh>
#include <click/notifier.hh>
#include <click/timer.hh>

namespace flowkeel::driver {
namespace {

class DelayUnqueue final : public Element {
 public:
  const char* class_name() const override { return "DelayUnqueue"; }
  const char* port_count() const override { return PORTS_1_1; }
  const char* processing() const override { return PULL_TO_PUSH; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    return Args(conf, this, errh).read_mp("DELAY", _delay).complete();
  }

  int initialize(ErrorHandler*) override {
    _task.initialize(this, true);
    _timer.initialize(this);
    _upstream = Notifier::upstream_empty_signal(this, 0, &_task);
    return 0;
  }

  void cleanup(CleanupStage) override {
    if (_waiting != nullptr) _waiting->kill();
  }

  void add_handlers() override {
    add_read_handler(
        "delay", [](Element* self, void*) { return static_cast<DelayUnqueue*>(self)->_delay.unparse(); }, 0);
    add_write_handler("delay", write_delay, 0);
  }

  void run_timer(Timer*) override { _task.reschedule(); }

  bool run_task(Task*) override {
    const Timestamp now = Timestamp::now();
    for (unsigned sent = 0; sent < burst; sent++) {
      if (_waiting == nullptr) _waiting = input(0).pull();
      if (_waiting == nullptr) {
        if (_upstream) _task.fast_reschedule();
        return sent != 0;
      }
      if (!_waiting->timestamp_anno()) _waiting->timestamp_anno() = now;
      if (const Timestamp due = _waiting->timestamp_anno() + _delay; due > now) {
        _timer.schedule_after(due - now);
        return sent != 0;
      }
      _waiting->timestamp_anno() = now;
      output(0).push(std::exchange(_waiting, nullptr));
    }
    _task.fast_reschedule();
    return true;
  }

 private:
  static constexpr unsigned burst = 32;

  static int write_delay(const String& text, Element* element, void*, ErrorHandler* errh) {
    auto* self = static_cast<DelayUnqueue*>(element);
    self->_task.reschedule();
    return Args(element, errh).push_back_words(text).read_mp("DELAY", self->_delay).complete();
  }

  Timestamp _delay;
  Packet* _waiting = nullptr;
  Task _task{this};
  Timer _timer{this};
  NotifierSignal _upstream;
};

EXPORT_ELEMENT(DelayUnqueue)

}  // namespace
}  // namespace flowkeel::driver
