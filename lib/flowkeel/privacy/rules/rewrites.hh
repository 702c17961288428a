// The changes that a provider's NAT and load balancer may make. A gateway drops a packet with any other.
#pragma once

#include <flowkeel/privacy/rules/classes.hh>

namespace flowkeel::privacy {

struct Service {
  Endpoint front;
  std::vector<Endpoint> backends;

  bool operator==(const Service&) const = default;
};

struct Rewrites {
  std::vector<Endpoint> pool;  // with no port or protocol
  std::vector<Service> services;

  // Both throw Error. A service reads "tcp ADDRESS:PORT BACKEND:PORT...", with IPv6 addresses in brackets.
  void add_pool(std::string_view address);
  void add_service(std::string_view text);

  bool empty() const { return pool.empty() && services.empty(); }
  const Service* service_at(const Endpoint& front) const;
  bool serves(const Endpoint& front, const Endpoint& backend) const;
  // Whether an endpoint is the NAT's: it has such an address, and is no service.
  bool in_pool(const Endpoint& end) const;
  // Whether either end is the NAT's, or the front of a service.
  bool has_public_end(const FlowKey6& key) const;
};

// A pool address has one name for all its ports, which the provider chooses and so sees.
inline Ipv6 pool_name(const Namer& namer, const Endpoint& pool) {
  return namer.alone({pool.address, {}, 0, pool.ipv4}, {pool_label(!pool.ipv4), {}});
}

// What the provider is told. A service comes once for each name that its front has in the versions in use.
struct NamedRewrites {
  struct Named {
    size_t index;  // in Rewrites::services
    Endpoint front;
    std::vector<Endpoint> backends;
    bool is_forward = false;  // its front is a port of one of the NAT's addresses
  };

  std::vector<Ipv6> pool;
  std::vector<Named> services;
};

// The first of `maps` is the current one.
NamedRewrites name_rewrites(const Rewrites& rewrites, const Keys& keys, std::span<const LabelMap> maps);

}  // namespace flowkeel::privacy
