// The lock that the pass adds, and the order of the locks that it finds.
#pragma once

#include <flowkeel/state/journal.hh>

namespace flowkeel::annotated {

// Waits a little, and gives up the core now and then, since whoever is waited for may have none.
void pause(unsigned& spins);

// Nothing else is ever waited for while one is held, so it can be in no deadlock.
class alignas(64) ProtectingLock {
 public:
  // With one thread it need not exclude, and with one shard there is no order to log.
  void expect(unsigned threads, unsigned shards) {
    if (threads > 1 || shards > 1) excludes_ = true;
    if (shards > 1) ordered_ = true;
  }
  void acquire() {
    if (!excludes_) return;
    if (ordered_) order_.will_lock();
    if (held_.exchange(true, std::memory_order_acquire)) wait();
    if (ordered_) order_.locked();
  }
  void release() {
    if (!excludes_) return;
    if (ordered_) order_.will_unlock();
    held_.store(false, std::memory_order_release);
  }

 private:
  void wait();

  std::atomic<bool> held_ = false;
  bool excludes_ = false;
  bool ordered_ = false;
  Order order_;
};

// The order of the user's lock at this address.
Order& order_of(const void* lock);

}  // namespace flowkeel::annotated
