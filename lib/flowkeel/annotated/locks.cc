#include <flowkeel/annotated/locks.hh>

#include <flowkeel/annotated/address_map.hh>

#include <sched.h>

namespace flowkeel::annotated {

void pause(unsigned& spins) {
  if (++spins % 256 == 0) sched_yield();
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

void ProtectingLock::wait() {
  unsigned spins = 0;
  while (held_.load(std::memory_order_relaxed) || held_.exchange(true, std::memory_order_acquire))
    pause(spins);
}

Order& order_of(const void* lock) {
  static constinit AddressMap<Order> orders;
  return orders[lock];
}

}  // namespace flowkeel::annotated
