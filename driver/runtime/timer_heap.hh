// One thread's scheduled timers, earliest first. Any thread may add or remove one.
#pragma once
#include <click/timer.hh>

#include "driver/runtime/optional_lock.hh"

namespace flowkeel::driver {

class TimerHeap {
 public:
  static constexpr Timestamp never = Timestamp::make_nsec(INT64_MAX);

  explicit TimerHeap(bool shared) { _lock.enable(shared); }

  Timestamp next_expiry() const { return Timestamp::make_nsec(__atomic_load_n(&_next, __ATOMIC_RELAXED)); }
  void schedule(Timer* timer, Timestamp when);
  void remove(Timer* timer);
  /// Removes and returns the earliest timer if it is due, or else null.
  Timer* take_due(Timestamp now);
  /// Removes and returns all the timers of one router's elements, earliest first.
  Vector<Timer*> extract(const Router* router);

 private:
  static bool earlier(const Timer* a, const Timer* b);
  void erase(Timer* timer);
  void put(Timer* timer, int index);
  void settle(Timer* timer, int index);
  void publish();

  OptionalLock _lock;
  Vector<Timer*> _heap;
  uint64_t _sequence = 0;
  int64_t _next = never.nsecval();
};

}  // namespace flowkeel::driver
