// Hashing for tables, schemas and frames.
#pragma once

#include <flowkeel/net/bytes.hh>

#include <string_view>
#include <type_traits>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace flowkeel {

inline uint64_t hash_bytes(Bytes bytes, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

inline uint64_t hash_text(std::string_view text, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

// Flattened, so that the key's constant size selects one branch of XXH3 at compile time.
template <class Key>
[[gnu::flatten]] inline uint64_t hash_key(const Key& key, uint64_t seed) {
  static_assert(std::has_unique_object_representations_v<Key>, "a key must have no padding");
  return XXH3_64bits_withSeed(&key, sizeof key, seed);
}

// From the kernel's generator.
uint64_t random_seed();

}  // namespace flowkeel
