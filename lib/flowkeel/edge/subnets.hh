// The addresses and routes of one side, for one IP version.
#pragma once

#include <flowkeel/net/address6.hh>

#include <algorithm>
#include <vector>

namespace flowkeel::edge {

inline constexpr Prefix6 kLinkLocal{Ipv6::of(Ipv6::Number{0xfe80} << 112), 64};

// `Address` is Ipv4 or Ipv6.
template <class Address>
struct Subnets {
  using Network = std::conditional_t<std::is_same_v<Address, Ipv4>, Prefix, Prefix6>;

  struct Route {
    Network prefix;
    Address next_hop;  // zero: on this link
  };

  std::vector<Network> addresses;
  std::vector<Route> routes;
  // Packets that would leave for these come back in.
  std::vector<Network> hairpins;

  bool is_own(const Address& address) const {
    return std::ranges::find(addresses, address, &Network::address) != addresses.end();
  }

  bool is_hairpin(const Address& address) const {
    return std::ranges::any_of(hairpins, [&](const Network& prefix) { return prefix.contains(address); });
  }

  // There must be an address.
  Address own_address_for(const Address& other) const {
    auto near = std::ranges::find_if(addresses, [&](const Network& own) { return own.contains(other); });
    return (near != addresses.end() ? *near : addresses.front()).address;
  }

  // Call once, before next_hop(). A hairpin is routed to an address of our own, which is no neighbour, so that the
  // common packet is never compared with them a second time.
  void complete_routes() {
    if (addresses.empty()) *this = {};
    for (const Network& own : addresses) routes.push_back({own, {}});
    std::ranges::stable_sort(routes, std::greater(), [](const Route& route) { return route.prefix.length; });
    for (const Network& prefix : hairpins) routes.insert(routes.begin(), {prefix, addresses.front().address});
  }

  std::optional<Address> next_hop(const Address& destination) const {
    for (const Route& route : routes) {
      if (route.prefix.contains(destination))
        return route.next_hop == Address{} ? destination : route.next_hop;
    }
    return std::nullopt;
  }
};

}  // namespace flowkeel::edge
