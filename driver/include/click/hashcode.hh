// The hash that HashTable takes of a key: the number itself, or the key's own hashcode().
#pragma once
#include <click/glue.hh>

#include <type_traits>

using hashcode_t = size_t;

template <typename T>
hashcode_t hashcode(const T& key) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    return static_cast<hashcode_t>(key);
  } else if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<uintptr_t>(key);
  } else {
    return key.hashcode();
  }
}
