// Finding a free port, for the NAT and the rewriters.
#pragma once

#include <flowkeel/net/address.hh>
#include <flowkeel/net/hash.hh>

#include <algorithm>

namespace flowkeel {

// So many ports of a shard are tried for a new mapping before it is refused.
inline constexpr uint32_t kPortTries = 1024;

// Offers ports to takes() until it accepts one. The first is `start` places into the range.
template <class Takes>
bool search_ports(PortRange range, uint32_t tries, uint64_t start, bool sequential, Takes takes) {
  // Neighbouring ports are taken together, so in a large range most tries jump. A small one is searched whole.
  uint32_t walk = range.size() <= tries ? range.size() : sequential ? tries / 2 : 0;
  uint32_t offset = start % range.size();
  for (uint32_t tried = 0; tried < std::min(range.size(), tries); tried++) {
    if (takes(range.low + offset)) return true;
    offset = (tried < walk ? offset + 1 : hash_key(tried, start)) % range.size();
  }
  return false;
}

}  // namespace flowkeel
