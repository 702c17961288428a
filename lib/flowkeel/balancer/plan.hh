// A balancer's configuration, ready for packets. Once built it never changes: a reload makes another.
#pragma once

#include <flowkeel/balancer/maglev.hh>
#include <flowkeel/balancer/service.hh>
#include <flowkeel/functions/progress.hh>

#include <memory>
#include <unordered_map>
#include <unordered_set>

namespace flowkeel::balancer {

// For tables whose keys only the operator chooses.
struct PlainHash {
  size_t operator()(const auto& key) const { return hash_key(key, 0); }
};

class Plan {
 public:
  Plan(Services services, const Timeouts& timeouts);

  // Builds at most so many more of the services' tables, which take about a millisecond each. True once all are
  // there, and the plan may be used. Services with the same backends share one, also with the `earlier` plan.
  bool build(size_t most, const Plan* earlier);

  const std::vector<Service>& services() const { return services_; }
  const Timeouts& timeouts() const { return timeouts_; }

  // The service that a client's packet is for, or null.
  const Service* service_for(const FlowKey6& flow) const;
  bool serves(const Ipv6& address) const { return addresses_.contains(address); }
  bool has(const MemberKey& member) const { return members_.contains(member); }
  bool has_checks() const { return !probe_sources_.empty(); }
  bool probes_from(const Ipv6& address) const { return probe_sources_.contains(address); }

  // A backend with weight that `usable` accepts, or null. It is the same on every node and shard.
  template <class Usable>
  const Backend* pick(const Service& service, const FlowKey6& flow, Usable usable) const {
    uint64_t hash = service.affinity ? hash_key(flow.source(), 0) : hash_key(flow, 0);
    auto picked = tables_[&service - services_.data()]->pick(
        hash, [&](size_t backend) { return usable(service.backends[backend].endpoint); });
    return picked ? &service.backends[*picked] : nullptr;
  }

 private:
  std::shared_ptr<const Maglev> table_of(const std::vector<Maglev::Member>& members) const;

  std::vector<Service> services_;
  Timeouts timeouts_;
  std::vector<std::shared_ptr<const Maglev>> tables_;  // by service
  std::unordered_map<FlowKey6, size_t, PlainHash> by_destination_;
  std::unordered_set<MemberKey, PlainHash> members_;
  std::unordered_set<Ipv6, PlainHash> addresses_;
  std::unordered_set<Ipv6, PlainHash> probe_sources_;
};

}  // namespace flowkeel::balancer
