// IPv6 addresses and prefixes, and their text forms.
#pragma once

#include <flowkeel/net/address.hh>

namespace flowkeel {

// An IPv6 address as it lies in a packet.
struct Ipv6 {
  __extension__ using Number = unsigned __int128;

  std::array<uint64_t, 2> raw{};

  static constexpr Ipv6 of(Number value) {
    return {{__builtin_bswap64(value >> 64), __builtin_bswap64(static_cast<uint64_t>(value))}};
  }
  constexpr Number value() const {
    return Number{__builtin_bswap64(raw[0])} << 64 | __builtin_bswap64(raw[1]);
  }
  constexpr bool multicast() const { return (raw[0] & 0xff) == 0xff; }
  constexpr bool link_local() const { return (raw[0] & 0xc0ff) == 0x80fe; }
  // False for ::/64 (unspecified, loopback, mapped IPv4), link-local and multicast addresses (RFC 4291, 2.5).
  constexpr bool routable() const { return raw[0] != 0 && !multicast() && !link_local(); }
  bool operator==(const Ipv6&) const = default;

  void describe(auto& field) { field("ipv6", raw); }
};

struct Prefix6 {
  Ipv6 address;  // may have host bits set: an interface's address with its subnet
  uint8_t length = 0;

  constexpr Ipv6::Number mask() const { return length == 0 ? 0 : ~Ipv6::Number{0} << (128 - length); }
  constexpr bool contains(const Ipv6& other) const {
    return ((address.value() ^ other.value()) & mask()) == 0;
  }
};

std::optional<Ipv6> parse_ipv6(std::string_view text);
// "ADDRESS/N", or a bare address as /128.
std::optional<Prefix6> parse_prefix6(std::string_view text);

std::string to_string(const Ipv6& address);

}  // namespace flowkeel
