// Maps hashes to 32-bit entries. It stores no keys: the caller confirms each candidate.
#pragma once

#include <flowkeel/net/prefetch.hh>
#include <flowkeel/state/pages.hh>

#include <bit>
#include <cstdint>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace flowkeel {

class HashIndex {
 public:
  static constexpr uint32_t kMissing = ~0U;

  [[nodiscard]] bool allocate(size_t entries);
  size_t memory() const { return pages_.size(); }
  void swap(HashIndex& other) {
    std::swap(buckets_, other.buckets_);
    std::swap(count_, other.count_);
    pages_.swap(other.pages_);
  }

  void prefetch(uint64_t hash) const { flowkeel::prefetch(&buckets_[home(hash)]); }

  // The entry that find() will most likely return, so that the caller can prefetch what it refers to.
  uint32_t guess(uint64_t hash) const {
    const Bucket& bucket = buckets_[home(hash)];
    unsigned matches = bucket.match(tag(hash));
    return matches == 0 ? kMissing : bucket.entries[std::countr_zero(matches)];
  }

  template <class Confirm>
  [[gnu::always_inline]] uint32_t find(uint64_t hash, Confirm confirm) const {
    uint32_t at = home(hash);
    for (uint32_t visited = 0; visited < count_; visited++, at = after(at)) {
      const Bucket& bucket = buckets_[at];
      for (unsigned matches = bucket.match(tag(hash)); matches != 0; matches &= matches - 1) {
        uint32_t entry = bucket.entries[std::countr_zero(matches)];
        if (confirm(entry)) [[likely]]
          return entry;
      }
      if (bucket.passed == 0) break;
    }
    return kMissing;
  }

  // The caller keeps to the number of entries that it allocated, and erases only what it inserted.
  void insert(uint64_t hash, uint32_t entry);
  void erase(uint64_t hash, uint32_t entry);
  void clear();

 private:
  static constexpr unsigned kWays = 8;

  struct alignas(64) Bucket {
    uint16_t tags[kWays];  // zero: free
    uint32_t entries[kWays];
    uint32_t passed;  // entries that found this bucket full and went on, so no tombstones are needed

    unsigned match(uint16_t tag) const {
#ifdef __SSE2__
      __m128i all = _mm_load_si128(reinterpret_cast<const __m128i*>(tags));
      __m128i equal = _mm_cmpeq_epi16(all, _mm_set1_epi16(static_cast<short>(tag)));
      return _mm_movemask_epi8(_mm_packs_epi16(equal, _mm_setzero_si128()));
#else
      unsigned matches = 0;
      for (unsigned way = 0; way < kWays; way++) matches |= unsigned{tags[way] == tag} << way;
      return matches;
#endif
    }
  };

  static uint16_t tag(uint64_t hash) { return hash | 1; }
  uint32_t home(uint64_t hash) const { return (hash >> 32) * count_ >> 32; }
  uint32_t after(uint32_t at) const { return at + 1 == count_ ? 0 : at + 1; }

  Bucket* buckets_ = nullptr;
  uint32_t count_ = 0;
  Pages pages_;
};

}  // namespace flowkeel
