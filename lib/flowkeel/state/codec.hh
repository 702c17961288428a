// Turns declared state into bytes and back, field by field, so that no format depends on memory layout.
//
// A type can be state if it is an integer, a bool, an enum, a std::array of state, or a struct with
//   void describe(auto& field) { field("name", member); ... }
// Members that describe() leaves out are soft: a replica has their default values.
#pragma once

#include <flowkeel/net/hash.hh>

#include <array>

namespace flowkeel::codec {

template <class T>
inline constexpr bool kIsArray = false;
template <class T, size_t N>
inline constexpr bool kIsArray<std::array<T, N>> = true;

// Calls leaf(name, scalar) for every scalar in `value`, in order.
template <class Leaf>
struct Walk {
  Leaf leaf;

  template <class T>
  void operator()(std::string_view name, T& value) {
    static_assert(!std::is_pointer_v<T>, "state cannot hold a pointer: it means nothing on a replica");
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      leaf(name, value);
    } else if constexpr (kIsArray<T>) {
      for (auto& item : value) (*this)(name, item);
    } else {
      value.describe(*this);
    }
  }
};

template <class T, class Leaf>
void walk(T& value, Leaf leaf) {
  Walk<Leaf>{leaf}("", value);
}

template <class T>
[[gnu::flatten]] inline size_t size() {
  T value{};
  size_t total = 0;
  walk(value, [&](std::string_view, auto& scalar) { total += sizeof scalar; });
  return total;
}

template <class T>
uint64_t schema(uint64_t seed) {
  T value{};
  walk(value, [&](std::string_view name, auto& scalar) { seed = hash_text(name, seed + sizeof scalar); });
  return seed;
}

template <class T>
[[gnu::flatten]] inline void write(Writer& out, T value) {
  walk(value, [&](std::string_view, auto& scalar) { out.put(scalar); });
}

template <class T>
[[gnu::flatten]] inline T read(Reader& in) {
  T value{};
  walk(value, [&]<class Scalar>(std::string_view, Scalar& scalar) {
    if constexpr (std::is_same_v<Scalar, bool>) {
      scalar = in.get<uint8_t>() != 0;
    } else {
      scalar = in.get<Scalar>();
    }
  });
  return value;
}

template <class T>
uint64_t hash(T value, uint64_t seed) {
  walk(value, [&](std::string_view, auto& scalar) { seed = hash_key(static_cast<uint64_t>(scalar), seed); });
  return seed;
}

}  // namespace flowkeel::codec
