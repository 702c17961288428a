// A NAT's public addresses of one IP version.
#pragma once

#include <flowkeel/net/address6.hh>

#include <algorithm>
#include <vector>

namespace flowkeel::nat {

template <class Address>
std::optional<Address> parse_address(std::string_view text) {
  if constexpr (std::is_same_v<Address, Ipv6>) {
    return parse_ipv6(text);
  } else {
    return parse_ipv4(text);
  }
}

// The addresses are numbered in the order in which they were added.
template <class Address>
class Pool {
 public:
  using Count = Ipv6::Number;

  // Takes "ADDRESS", "FIRST-LAST" or "ADDRESS/N". Returns what is wrong with it, or nothing.
  std::string add(std::string_view text);

  bool empty() const { return blocks_.empty(); }
  Count size() const { return size_; }
  Address at(Count number) const;

  bool contains(const Address& address) const {
    Number value = address.value();
    if (value - lowest_ > highest_ - lowest_) [[likely]]
      return false;
    return std::ranges::any_of(blocks_, [&](const Block& b) { return value >= b.first && value <= b.last; });
  }

  bool operator==(const Pool&) const = default;

 private:
  using Number = decltype(Address{}.value());

  struct Block {
    Number first;
    Number last;

    // A hash of 64 bits chooses the address, so more would never be used.
    Count size() const { return std::min<Count>(last - first, UINT64_MAX) + 1; }
    bool operator==(const Block&) const = default;
  };

  std::vector<Block> blocks_;
  Number lowest_ = 0;
  Number highest_ = 0;
  Count size_ = 0;
};

}  // namespace flowkeel::nat
