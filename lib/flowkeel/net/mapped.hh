// IPv4 addresses and keys in IPv6's form (RFC 4291, 2.5.5.2), for what need not be written twice.
#pragma once

#include <flowkeel/net/flow6.hh>

namespace flowkeel {

inline constexpr uint32_t kMappedMark = 0xffff0000;

inline bool is_mapped(const Ipv6& address) {
  return address.raw[0] == 0 && static_cast<uint32_t>(address.raw[1]) == kMappedMark;
}

inline Ipv6 mapped(Ipv4 address) { return {{0, uint64_t{address.raw} << 32 | kMappedMark}}; }
inline Ipv6 mapped(const Ipv6& address) { return address; }
inline FlowKey6 mapped(const FlowKey& key) {
  return {{mapped(key.source()), mapped(key.destination())}, key.rest};
}
inline FlowKey6 mapped(const FlowKey6& key) { return key; }

// `Address` is Ipv4 or Ipv6.
template <class Address>
Address unmapped(const Ipv6& address) {
  if constexpr (std::is_same_v<Address, Ipv4>) {
    return {static_cast<uint32_t>(address.raw[1] >> 32)};
  } else {
    return address;
  }
}

}  // namespace flowkeel
