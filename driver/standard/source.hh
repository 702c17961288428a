// The base of elements that make packets for output 0, whether it pushes or is pulled.
#pragma once
#include <click/args.hh>
#include <click/handlercall.hh>
#include <click/notifier.hh>
#include <click/timer.hh>

namespace flowkeel::driver {

/// Provides the handlers `active` and `count`, and the keywords STOP and END_CALL.
class PacketSource : public Element {
 public:
  const char* port_count() const override { return PORTS_0_1; }
  void* cast(const char* name) override;
  void add_handlers() override;
  int initialize(ErrorHandler* errh) override;
  bool run_task(Task*) override;
  void run_timer(Timer*) override { wake(); }
  void selected(int fd, int) override;
  PacketBatch* pull_batch(int port, unsigned max) override;

 protected:
  /// Up to `max` packets. Before returning null it may call wait_until(), wait_for_input() or finish().
  virtual PacketBatch* generate(unsigned max) = 0;
  void wait_until(Timestamp steady_time);
  void wait_for_input(int fd);
  /// Makes the END_CALL, and sleeps until restart().
  void finish();
  void restart();
  void wake();

  /// Reads STOP and END_CALL, and completes `args`.
  int complete(Args& args);
  bool feeds_queue() const { return _downstream.has_notifier(); }

  bool _active = true;
  unsigned _burst = 1;
  uint64_t _count = 0;

 private:
  PacketBatch* next_batch(unsigned max);

  Task _task{this};
  Timer _timer{this};
  ActiveNotifier _nonempty;
  NotifierSignal _downstream;
  HandlerCall _end_call;
  bool _finished = false;
};

}  // namespace flowkeel::driver
