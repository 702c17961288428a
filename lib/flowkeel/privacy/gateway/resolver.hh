// Finds the endpoints that a provider's NAT or load balancer has put in a packet, and whether it was allowed to.
#pragma once

#include <flowkeel/privacy/gateway/gateway.hh>

namespace flowkeel::privacy {

// For one thread, and one setup.
class Resolver {
 public:
  Resolver(Gateway& gateway, const Rewrites& rewrites, const Namer& namer);

  // `sealed` is the flow that was sealed in `direction`, and `names` are what the packet is now called. Returns
  // the flow that they stand for, or nothing if they are not genuine or the change is not one of the rewrites.
  std::optional<FlowKey6> resolve(const FlowKey6& sealed, const FlowKey6& names, Direction direction);

 private:
  struct Known {
    Endpoint name;
    Endpoint endpoint;
  };

  std::optional<Endpoint> identify(const Endpoint& name, const Endpoint& sealed);
  std::optional<Endpoint> search(const Endpoint& name, const Endpoint& sealed) const;

  Gateway& gateway_;
  const Rewrites& rewrites_;
  const Namer& namer_;
  std::vector<Ipv6> pool_names_;
  std::vector<Known> known_;  // a cache
};

}  // namespace flowkeel::privacy
