// A lock for short sections that costs one branch when the router has one thread.
#pragma once
#include <sched.h>

namespace flowkeel::driver {

class OptionalLock {
 public:
  class Guard {
   public:
    explicit Guard(OptionalLock& lock) : _lock(lock) {
      if (!_lock._enabled) return;
      // The holder may have lost its core, so spinning alone could waste a whole time slice.
      for (unsigned spins = 0; __atomic_exchange_n(&_lock._held, true, __ATOMIC_ACQUIRE);)
        while (__atomic_load_n(&_lock._held, __ATOMIC_RELAXED))
          if (++spins > 2000) sched_yield();
    }
    Guard(const Guard&) = delete;
    ~Guard() { __atomic_store_n(&_lock._held, false, __ATOMIC_RELEASE); }

   private:
    OptionalLock& _lock;
  };

  void enable(bool enabled) { _enabled = enabled; }

 private:
  bool _enabled = false;
  bool _held = false;
};

}  // namespace flowkeel::driver
