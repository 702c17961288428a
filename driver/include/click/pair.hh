// Two values. A pair can be a HashTable's key, and is a HashTable's entry.
#pragma once
#include <click/hashcode.hh>

template <typename First, typename Second>
struct Pair {
  using first_type = First;
  using second_type = Second;

  First first{};
  Second second{};

  Pair() = default;
  Pair(const First& a, const Second& b) : first(a), second(b) {}
  template <typename A, typename B>
  Pair(const Pair<A, B>& other) : first(other.first), second(other.second) {}

  hashcode_t hashcode() const {
    using ::hashcode;
    return hashcode(first) * 0x9E3779B1 + hashcode(second);
  }
  bool operator==(const Pair& other) const { return first == other.first && second == other.second; }
  bool operator<(const Pair& other) const {
    return first < other.first || (!(other.first < first) && second < other.second);
  }
};

template <typename First, typename Second>
Pair<First, Second> make_pair(First first, Second second) {
  return {first, second};
}
