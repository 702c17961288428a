// The Internet checksum (RFC 1071). Sums are of words as they lie in memory, so byte order never enters.
#pragma once
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace flowkeel::driver {

/// An unfolded sum. Sums may be added if each part starts at an even offset.
inline uint64_t sum_words(const unsigned char* bytes, size_t length) {
  // Two accumulators per 64-bit load need no carry chain.
  uint64_t low = 0, high = 0;
  for (; length >= 8; bytes += 8, length -= 8) {
    uint64_t word;
    memcpy(&word, bytes, 8);
    low += static_cast<uint32_t>(word);
    high += word >> 32;
  }
  uint64_t rest = 0;
  memcpy(&rest, bytes, length);
  return low + high + static_cast<uint32_t>(rest) + (rest >> 32);
}

inline uint16_t fold_sum(uint64_t sum) {
  // Adding a number to its rotation leaves the end-around-carry sum of its halves in the upper half.
  const auto half = static_cast<uint32_t>((sum + (sum << 32 | sum >> 32)) >> 32);
  return static_cast<uint16_t>((half + (half << 16 | half >> 16)) >> 16);
}

}  // namespace flowkeel::driver
