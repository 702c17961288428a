#include <flowkeel/balancer/plan.hh>

namespace flowkeel::balancer {

Plan::Plan(Services services, const Timeouts& timeouts, const Plan* earlier)
    : services_(std::move(services.list)), timeouts_(timeouts) {
  for (const Service& service : services_) {
    const auto& [address, port] = service.endpoint;
    by_destination_[FlowKey6::of({}, {}, address, port, service.protocol)] = tables_.size();
    tables_.push_back(table_for(service, earlier));
    addresses_.insert(address);
    if (service.check.kind != Check::Kind::kNone) probe_sources_.insert(service.check.source);
    for (const Backend& backend : service.backends) members_.insert(service.member(backend.endpoint));
  }
}

std::shared_ptr<const Maglev> Plan::table_for(const Service& service, const Plan* earlier) const {
  std::vector<Maglev::Member> members;
  members.reserve(service.backends.size());
  for (const auto& [endpoint, weight] : service.backends)
    members.push_back({hash_key(endpoint.address, endpoint.port.value()), weight});
  for (const Plan* plan : {this, earlier}) {
    if (plan == nullptr) continue;
    for (const auto& table : plan->tables_) {
      if (table->members() == members) return table;
    }
  }
  return std::make_shared<const Maglev>(std::move(members));
}

const Service* Plan::service_for(const FlowKey6& flow) const {
  auto found = by_destination_.find(flow.destination_only());
  return found == by_destination_.end() ? nullptr : &services_[found->second];
}

}  // namespace flowkeel::balancer
