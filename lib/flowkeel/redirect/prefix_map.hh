// Longest-prefix match for IPv4, with a probe for each length in use.
#pragma once

#include <flowkeel/net/address.hh>

#include <map>
#include <unordered_map>

namespace flowkeel::redirect {

template <class T>
class PrefixMap {
 public:
  // False if the prefix is there already.
  bool add(Prefix prefix, T value) {
    return by_length_[prefix.length].emplace(prefix.address.raw & prefix.mask(), std::move(value)).second;
  }

  // Null if no prefix holds it.
  const T* find(Ipv4 address) const {
    for (const auto& [length, values] : by_length_) {
      const auto found = values.find(address.raw & Prefix{{}, length}.mask());
      if (found != values.end()) return &found->second;
    }
    return nullptr;
  }

 private:
  std::map<uint8_t, std::unordered_map<uint32_t, T>, std::greater<>> by_length_;
};

}  // namespace flowkeel::redirect
