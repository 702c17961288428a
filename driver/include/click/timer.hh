// A call at a set time, made on the owner's home thread between rounds of tasks.
#pragma once
#include <click/element.hh>
#include <click/timestamp.hh>

class RouterThread;
using TimerCallback = void (*)(Timer* timer, void* user_data);
namespace flowkeel::driver {
class TimerHeap;
}

class Timer {
 public:
  Timer() = default;
  /// Calls the element's run_timer().
  explicit Timer(Element* element) { assign(element); }
  /// Schedules the task.
  explicit Timer(Task* task) { assign(task); }
  Timer(TimerCallback callback, void* user_data) { assign(callback, user_data); }
  Timer(const Timer&) = delete;
  ~Timer() { unschedule(); }

  void assign(Element* element);
  void assign(Task* task);
  void assign(TimerCallback callback, void* user_data) {
    _callback = callback;
    _user_data = user_data;
  }

  /// Must come before any scheduling.
  void initialize(Element* owner, bool quiet = false);
  bool initialized() const { return _thread != nullptr; }
  Element* element() const { return _owner; }
  bool scheduled() const { return __atomic_load_n(&_heap_index, __ATOMIC_RELAXED) >= 0; }
  const Timestamp& expiry_steady() const { return _expiry; }

  void schedule_at_steady(const Timestamp& when);
  void schedule_at(const Timestamp& when) { schedule_after(when - Timestamp::now()); }
  void schedule_now() { schedule_at_steady(Timestamp::recent_steady()); }
  void schedule_after(const Timestamp& delay) { schedule_at_steady(Timestamp::now_steady() + delay); }
  void schedule_after_sec(uint32_t delay) { schedule_after(Timestamp::make_sec(delay)); }
  void schedule_after_msec(uint32_t delay) { schedule_after(Timestamp::make_msec(delay)); }
  /// Counts from the last expiry, so a period does not drift. Periods missed over a second ago are skipped.
  void reschedule_after(const Timestamp& period);
  void reschedule_after_sec(uint32_t period) { reschedule_after(Timestamp::make_sec(period)); }
  void reschedule_after_msec(uint32_t period) { reschedule_after(Timestamp::make_msec(period)); }
  void reschedule_at_steady(const Timestamp& when) { schedule_at_steady(when); }
  void unschedule();
  void clear() { unschedule(); }

 private:
  friend class RouterThread;
  friend class flowkeel::driver::TimerHeap;

  Timestamp _expiry;
  uint64_t _sequence = 0;  // timers with one expiry fire in the order they were set
  int _heap_index = -1;
  TimerCallback _callback = nullptr;
  void* _user_data = nullptr;
  Element* _owner = nullptr;
  RouterThread* _thread = nullptr;
};
