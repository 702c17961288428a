// The user's own locks, with the order of their holders logged.
#pragma once

#include <flowkeel/glue/hooks.hh>

#include <click/sync.hh>

#include <pthread.h>

#include <mutex>

namespace flowkeel::glue {

// These return zero, or an error as pthreads do.

template <class Acquire>
int acquire_in_order(const volatile void* lock, Acquire acquire) {
  if (current_journal == nullptr) return acquire();
  Order& order = annotated::order_of(const_cast<const void*>(lock));
  order.will_lock();
  int error = acquire();
  if (error == 0) order.locked();
  return error;
}

template <class Attempt, class Acquire>
int attempt_in_order(const volatile void* lock, Attempt attempt, Acquire acquire) {
  if (current_journal == nullptr) return attempt() ? 0 : EBUSY;
  return annotated::order_of(const_cast<const void*>(lock)).attempt(attempt, acquire) ? 0 : EBUSY;
}

inline void will_release(const volatile void* lock) {
  if (current_journal != nullptr) annotated::order_of(const_cast<const void*>(lock)).will_unlock();
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define FLOWKEEL_LOCK_CLASS(Lock, acquire, attempt, release)                          \
  FLOWKEEL_REPLACES(#Lock "::" #acquire) static void ordered_acquire(Lock* lock) {    \
    acquire_in_order(lock, [=] { return lock->acquire(), 0; });                       \
  }                                                                                   \
  FLOWKEEL_REPLACES(#Lock "::" #attempt) static bool ordered_attempt(Lock* lock) {    \
    return attempt_in_order(                                                          \
               lock, [=] { return lock->attempt(); }, [=] { lock->acquire(); }) == 0; \
  }                                                                                   \
  FLOWKEEL_REPLACES(#Lock "::" #release) static void ordered_release(Lock* lock) {    \
    will_release(lock);                                                               \
    lock->release();                                                                  \
  }

#define FLOWKEEL_LOCK_FUNCTIONS(Lock, acquire, attempt, release)           \
  FLOWKEEL_REPLACES(#acquire) static int ordered_acquire(Lock* lock) {     \
    return acquire_in_order(lock, [=] { return acquire(lock); });          \
  }                                                                        \
  FLOWKEEL_REPLACES(#attempt) static int ordered_attempt(Lock* lock) {     \
    return attempt_in_order(                                               \
        lock, [=] { return attempt(lock) == 0; }, [=] { acquire(lock); }); \
  }                                                                        \
  FLOWKEEL_REPLACES(#release) static int ordered_release(Lock* lock) {     \
    will_release(lock);                                                    \
    return release(lock);                                                  \
  }
// NOLINTEND(bugprone-macro-parentheses)

FLOWKEEL_LOCK_CLASS(Spinlock, acquire, attempt, release)
FLOWKEEL_LOCK_CLASS(SimpleSpinlock, acquire, attempt, release)
FLOWKEEL_LOCK_CLASS(std::mutex, lock, try_lock, unlock)
FLOWKEEL_LOCK_CLASS(std::recursive_mutex, lock, try_lock, unlock)
FLOWKEEL_LOCK_FUNCTIONS(pthread_mutex_t, pthread_mutex_lock, pthread_mutex_trylock, pthread_mutex_unlock)
FLOWKEEL_LOCK_FUNCTIONS(pthread_spinlock_t, pthread_spin_lock, pthread_spin_trylock, pthread_spin_unlock)

}  // namespace flowkeel::glue
