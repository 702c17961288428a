// Sets of integers, kept as intervals.
#pragma once

#include <algorithm>
#include <vector>

namespace flowkeel::policy {

template <class T>
struct Range {
  T first;
  T last;

  bool operator==(const Range&) const = default;
};

// In order, with a gap between any two. After adding to one freely, call tidy().
template <class T>
using Ranges = std::vector<Range<T>>;

template <class T>
void tidy(Ranges<T>& ranges) {
  std::ranges::sort(ranges, {}, &Range<T>::first);
  size_t kept = 0;
  for (const Range<T>& range : ranges) {
    if (kept > 0 && (range.first <= ranges[kept - 1].last || range.first - 1 == ranges[kept - 1].last)) {
      ranges[kept - 1].last = std::max(ranges[kept - 1].last, range.last);
    } else {
      ranges[kept++] = range;
    }
  }
  ranges.resize(kept);
}

template <class T>
bool contains(const Ranges<T>& ranges, T value) {
  auto at = std::ranges::lower_bound(ranges, value, {}, &Range<T>::last);
  return at != ranges.end() && at->first <= value;
}

// Within 0 to `most`.
template <class T>
Ranges<T> complement(const Ranges<T>& ranges, T most) {
  Ranges<T> gaps;
  T next = 0;
  for (const Range<T>& range : ranges) {
    if (range.first > next) gaps.push_back({next, range.first - 1});
    if (range.last >= most) return gaps;
    next = range.last + 1;
  }
  gaps.push_back({next, most});
  return gaps;
}

template <class T>
Ranges<T> intersection(const Ranges<T>& one, const Ranges<T>& other) {
  Ranges<T> both;
  for (auto a = one.begin(), b = other.begin(); a != one.end() && b != other.end();) {
    Range<T> common{std::max(a->first, b->first), std::min(a->last, b->last)};
    if (common.first <= common.last) both.push_back(common);
    ++(a->last < b->last ? a : b);
  }
  return both;
}

}  // namespace flowkeel::policy
