// The Internet checksum (RFC 1071). Sums are taken over words as they lie in memory, so nothing is swapped.
#pragma once

#include <flowkeel/net/bytes.hh>

namespace flowkeel {

inline uint16_t fold(uint64_t sum) {
  auto low = static_cast<uint32_t>(sum);
  uint32_t half = 0;
  bool carry = __builtin_add_overflow(low, static_cast<uint32_t>(sum >> 32), &half);
  half += carry ? 1 : 0;
  return (half + std::rotl(half, 16)) >> 16;
}

inline uint64_t sum_words(Bytes bytes) {
  uint64_t sum = 0;
  size_t at = 0;
  for (; at + 4 <= bytes.size(); at += 4) sum += load<uint32_t>(&bytes[at]);
  for (; at < bytes.size(); at++) sum += uint64_t{bytes[at]} << (at % 2 * 8);
  return sum;
}

// Zero when `bytes` already hold their correct checksum.
inline uint16_t checksum(Bytes bytes) { return ~fold(sum_words(bytes)); }

inline void set_checksum(std::span<uint8_t> bytes, size_t field) {
  store<uint16_t>(&bytes[field], 0);
  store(&bytes[field], checksum(bytes));
}

// What replacing `before` by `after` adds to a sum.
inline uint64_t difference(uint32_t before, uint32_t after) { return uint64_t{~before} + after; }
inline uint64_t difference64(uint64_t before, uint64_t after) {
  return difference(before, after) + difference(before >> 32, after >> 32);
}

// RFC 1624, equation 3.
inline void adjust_checksum(uint8_t* field, uint64_t difference) {
  store<uint16_t>(field, ~fold(static_cast<uint16_t>(~load<uint16_t>(field)) + difference));
}

}  // namespace flowkeel
