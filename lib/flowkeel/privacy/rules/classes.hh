// Cuts addresses and ports into classes: two values are in one class if every list of a policy has both or neither.
#pragma once

#include <flowkeel/policy/policy.hh>
#include <flowkeel/privacy/crypto/names.hh>

namespace flowkeel::privacy {

// Labels are unique within each.
enum Space : uint8_t { kIpv4Space, kIpv6Space, kPortSpace, kSpaces };

// A keyed hash of a class's members. A class that keeps it through an update keeps its label.
using Fingerprint = Block;

template <class Number>
struct IntervalMap {
  std::vector<Number> starts;  // from 0, in order
  std::vector<uint32_t> values;

  size_t place(Number number) const {
    size_t at = 0;
    for (size_t left = starts.size(); left > 1; left -= left / 2) {
      at += starts[at + left / 2] <= number ? left / 2 : 0;
    }
    return at;
  }
  uint32_t operator[](Number number) const { return values[place(number)]; }
  size_t memory() const { return starts.size() * (sizeof(Number) + sizeof(uint32_t)); }
};

struct LabelMap {
  IntervalMap<uint32_t> ipv4;
  IntervalMap<Ipv6::Number> ipv6;
  IntervalMap<uint32_t> ports;

  std::vector<uint32_t>& values(Space space) {
    return space == kIpv4Space ? ipv4.values : space == kIpv6Space ? ipv6.values : ports.values;
  }
  const std::vector<uint32_t>& values(Space space) const {
    return const_cast<LabelMap*>(this)->values(space);
  }
  uint32_t label(const Ipv6& address, bool is_ipv4) const {
    return is_ipv4 ? ipv4[narrowed(address).value()] : ipv6[address.value()];
  }
  // The port's is 0 for a protocol that has none.
  Labels labels(const Endpoint& end) const {
    bool ported = end.protocol == ip::kTcp || end.protocol == ip::kUdp;
    return {label(end.address, end.ipv4), Be16::of(ported ? ports[end.port.value()] : 0)};
  }
  size_t memory() const { return ipv4.memory() + ipv6.memory() + ports.memory(); }
};

struct Classes {
  LabelMap map;  // whose values are places in `prints`, until they are labelled
  std::array<std::vector<Fingerprint>, kSpaces> prints;
};

constexpr bool is_port(policy::Field field) {
  return field == policy::kSourcePort || field == policy::kDestinationPort;
}

Classes classes_of(const policy::Policy& policy, const Keys& keys);

}  // namespace flowkeel::privacy
