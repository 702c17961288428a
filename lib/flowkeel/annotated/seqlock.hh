// A lock for plain data that is read often and written seldom. Readers write nothing, and never hold up a
// writer:
//
//   uint32_t version;
//   do {
//     version = _lock.read_begin();
//     limit = _limit;
//   } while (_lock.read_retry(version));
//
// Until read_retry() says no, what was read may be torn.
#pragma once

#include <flowkeel/annotated/locks.hh>

namespace flowkeel {

class SeqLock {
 public:
  // For writers. It is not recursive.
  void lock() {
    order_.will_lock();
    uint32_t version = even_version();
    while (!version_.compare_exchange_weak(version, version + 1, std::memory_order_acquire))
      version = even_version();
    std::atomic_thread_fence(std::memory_order_release);
    order_.locked();
  }
  void unlock() {
    order_.will_unlock();
    version_.store(version_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }

  uint32_t read_begin() {
    // A replay has what was read in its log. One that has diverged and run out of log must not retry for
    // ever.
    if (replaying()) return observed(version_.load(std::memory_order_acquire));
    if (current_journal != nullptr && current_journal->phase() == Journal::Phase::kFinishing) {
      // The writer may have stopped on this very thread, and only its order can wait for it.
      order_.will_lock();
      order_.locked();
      order_.will_unlock();
    }
    return observed(even_version());
  }
  bool read_retry(uint32_t version) {
    std::atomic_thread_fence(std::memory_order_acquire);
    if (observed(version_.load(std::memory_order_relaxed) != version)) return true;
    return !order_.was_read();
  }

 private:
  uint32_t even_version() const {
    for (unsigned spins = 0;; annotated::pause(spins)) {
      uint32_t version = version_.load(std::memory_order_acquire);
      if (version % 2 == 0) return version;
    }
  }

  std::atomic<uint32_t> version_ = 0;  // odd while a writer is at work
  Order order_;
};

}  // namespace flowkeel
