// Memory that ends at an unmapped page, so that touching a byte past a packet crashes without a sanitizer.
#pragma once

#include <flowkeel/net/bytes.hh>

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

namespace flowkeel::test {

// The copy is valid until the next call.
inline std::span<uint8_t> fenced(Bytes bytes) {
  constexpr size_t kRoom = 1 << 17;
  static uint8_t* const fence = [] {
    void* memory = mmap(nullptr, 2 * kRoom, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory, kRoom, PROT_READ | PROT_WRITE) != 0) std::abort();
    return static_cast<uint8_t*>(memory) + kRoom;
  }();
  std::ranges::copy(bytes, fence - bytes.size());
  return {fence - bytes.size(), fence};
}

}  // namespace flowkeel::test
