// The base of elements that consume from input 0, whether it pushes or has to be pulled.
#pragma once
#include <click/notifier.hh>

namespace flowkeel::driver {

/// If nothing downstream will pull, a task does, and gives the packets to push_batch().
/// It sleeps while the queues upstream are empty.
class Drain : public Element {
 public:
  void add_handlers() override {
    if (has_task()) add_task_handlers(&_task);
  }

  int initialize(ErrorHandler*) override {
    if (!has_task()) return 0;
    _task.initialize(this, true);
    _upstream = Notifier::upstream_empty_signal(this, 0, &_task);
    return 0;
  }

  bool run_task(Task*) override {
    const unsigned wanted = appetite();
    if (!wanted) return false;
    PacketBatch* batch = input(0).pull_batch(wanted);
    if (batch) push_batch(0, batch);
    if (batch || _upstream) _task.fast_reschedule();
    return batch != nullptr;
  }

 protected:
  static constexpr unsigned default_burst = 32, longest_turn = 1024;
  /// How many packets to pull now. After 0, the task sleeps until it is rescheduled.
  virtual unsigned appetite() { return default_burst; }

  Task _task{this};

 private:
  bool has_task() const { return input_is_pull(0) && !output_is_pull(0); }

  NotifierSignal _upstream;
};

}  // namespace flowkeel::driver
