// A convergent counter, and two that count many keys in little memory. An estimate is never too low.
#pragma once

#include <flowkeel/geo/cells.hh>

namespace flowkeel::geo {

class Counter : public Cells {
 public:
  Counter() { static_cast<void>(allocate(1)); }

  int64_t get() const { return Cells::get(0); }
  void add(int64_t amount = 1) { Cells::add(0, amount); }
};

// With `Rows`, each hash has a row of its own. Otherwise all share one.
template <bool Rows>
class HashedCells : public Cells {
 public:
  static constexpr unsigned kMostHashes = 16;

  // All instances must have the same seed.
  [[nodiscard]] bool allocate(uint32_t width, unsigned hashes, uint64_t seed = 0) {
    width_ = width;
    hashes_ = hashes;
    seed_ = seed;
    return hashes >= 1 && hashes <= kMostHashes && width <= kMost &&
           Cells::allocate(Rows ? width * hashes : width);
  }

  // Returns the new estimate. A key has no padding.
  template <class Key>
  int64_t add(const Key& key, int64_t amount = 1) {
    for_cells_of(key, [&](uint32_t index) { Cells::add(index, amount); });
    return estimate(key);
  }
  template <class Key>
  int64_t estimate(const Key& key) const {
    int64_t least = INT64_MAX;
    for_cells_of(key, [&](uint32_t index) { least = std::min(least, get(index)); });
    return least;
  }

  uint64_t kind() const override {
    return hash_key(std::array<uint64_t, 3>{width_, hashes_, seed_}, Rows ? 1 : 0);
  }

 private:
  // Two hashes give them all, after Kirsch and Mitzenmacher.
  template <class Key, class Visit>
  void for_cells_of(const Key& key, Visit visit) const {
    const uint64_t hash = hash_key(key, seed_);
    const uint32_t step = hash >> 32 | 1;
    for (uint32_t i = 0, place = hash; i < hashes_; i++, place += step)
      visit((Rows ? i * width_ : 0) + (uint64_t{place} * width_ >> 32));
  }

  uint32_t width_ = 0;
  unsigned hashes_ = 0;
  uint64_t seed_ = 0;
};

using CountMinSketch = HashedCells<true>;

class CountingBloomFilter : public HashedCells<false> {
 public:
  template <class Key>
  bool may_contain(const Key& key) const {
    return estimate(key) > 0;
  }
  // Only for a key that has been added.
  template <class Key>
  void remove(const Key& key) {
    add(key, -1);
  }
};

}  // namespace flowkeel::geo
