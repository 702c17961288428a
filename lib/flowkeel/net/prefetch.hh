#pragma once

namespace flowkeel {

// GCC takes a function that only prefetches for one with no effect, and removes the calls to it. The empty
// statement is an effect.
[[gnu::always_inline]] inline void prefetch(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

}  // namespace flowkeel
