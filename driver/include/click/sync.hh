// Locks for short critical sections.
#pragma once
#include <click/atomic.hh>

#include <pthread.h>
#include <sched.h>

class SimpleSpinlock {
 public:
  void acquire() {
    // The holder may have lost its core, so a long wait gives this one up.
    for (unsigned spins = 0; !attempt();)
      while (__atomic_load_n(&_held, __ATOMIC_RELAXED))
        if (++spins % 1024 == 0) sched_yield();
  }
  /// True if the lock was taken.
  bool attempt() { return !__atomic_exchange_n(&_held, true, __ATOMIC_ACQUIRE); }
  void release() { __atomic_store_n(&_held, false, __ATOMIC_RELEASE); }

 private:
  bool _held = false;
};

/// Its holder may take it again, and must then release it as often.
class Spinlock {
 public:
  void acquire() {
    if (!mine()) _lock.acquire();
    own();
  }
  bool attempt() {
    if (!mine() && !_lock.attempt()) return false;
    own();
    return true;
  }
  void release() {
    if (--_depth != 0) return;
    __atomic_store_n(&_holder, pthread_t{}, __ATOMIC_RELAXED);
    _lock.release();
  }
  /// Whether the holder has taken it more than once.
  bool nested() const { return _depth > 1; }

 private:
  bool mine() const { return __atomic_load_n(&_holder, __ATOMIC_RELAXED) == pthread_self(); }
  void own() {
    if (_depth++ == 0) __atomic_store_n(&_holder, pthread_self(), __ATOMIC_RELAXED);
  }

  SimpleSpinlock _lock;
  int _depth = 0;
  pthread_t _holder{};
};
