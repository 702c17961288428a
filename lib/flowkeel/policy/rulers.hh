// Finds which of many adjoining intervals a number lies in. Each ruler is a static B+ tree with a cache line
// for a node, so a search has no branch that depends on the number.
#pragma once

#include <flowkeel/net/prefetch.hh>
#include <flowkeel/policy/ranges.hh>

#include <array>
#include <bit>
#include <cstdint>
#include <span>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace flowkeel::policy {

class Rulers {
 public:
  struct Ruler {
    uint32_t depth = 0;
    std::array<uint32_t, 6> levels{};  // the first line of each, from the bottom
  };

  // `ends` has the last number of each interval, in order. What lies above them all is one interval more.
  Ruler add(std::vector<uint32_t> ends) {
    if (ends.empty() || ends.back() != ~0U) ends.push_back(~0U);
    Ruler ruler;
    do {
      ruler.levels.at(ruler.depth++) = lines_.size();
      size_t lines = (ends.size() + kWidth - 1) / kWidth;
      ends.resize(lines * kWidth, ~0U);
      for (size_t line = 0; line < lines; line++) {
        Line& added = lines_.emplace_back();
        for (size_t i = 0; i < kWidth; i++) added.ends[i] = biased(ends[line * kWidth + i]);
        ends[line] = ends[line * kWidth + kWidth - 1];
      }
      ends.resize(lines);
    } while (ends.size() > 1);
    return ruler;
  }

  uint32_t find(const Ruler& ruler, uint32_t number) const {
    uint32_t at = 0;
    for (uint32_t level = ruler.depth; level-- > 0;) {
      at = at * kWidth + lines_[ruler.levels[level] + at].count_below(biased(number));
    }
    return at;
  }

  // The same for many numbers, a level at a time, so that their cache misses overlap.
  void find(const Ruler& ruler, std::span<const uint32_t> numbers, std::span<uint32_t> places) const {
    std::ranges::fill(places, 0);
    for (uint32_t level = ruler.depth; level-- > 0;) {
      const Line* lines = &lines_[ruler.levels[level]];
      for (size_t i = 0; i < places.size(); i++) {
        places[i] = places[i] * kWidth + lines[places[i]].count_below(biased(numbers[i]));
        if (level > 0) prefetch(&lines_[ruler.levels[level - 1] + places[i]]);
      }
    }
  }

  size_t memory() const { return lines_.size() * sizeof(Line); }

 private:
  static constexpr uint32_t kWidth = 16;

  // SSE2 compares only signed numbers.
  static int32_t biased(uint32_t number) { return static_cast<int32_t>(number ^ 1U << 31); }

  struct alignas(64) Line {
    int32_t ends[kWidth];

    uint32_t count_below(int32_t number) const {
#ifdef __SSE2__
      __m128i wanted = _mm_set1_epi32(number);
      auto below = [&](int i) { return _mm_cmpgt_epi32(wanted, reinterpret_cast<const __m128i*>(ends)[i]); };
      __m128i all = _mm_packs_epi16(_mm_packs_epi32(below(0), below(1)), _mm_packs_epi32(below(2), below(3)));
      return __builtin_ctz(_mm_movemask_epi8(all) + 1);
#else
      uint32_t count = 0;
      for (int32_t end : ends) count += end < number ? 1 : 0;
      return count;
#endif
    }
  };

  std::vector<Line> lines_;
};

}  // namespace flowkeel::policy
