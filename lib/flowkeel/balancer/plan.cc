#include <flowkeel/balancer/plan.hh>

namespace flowkeel::balancer {

Plan::Plan(Services services, const Timeouts& timeouts)
    : services_(std::move(services.list)), timeouts_(timeouts) {
  for (const Service& service : services_) {
    const auto& [address, port] = service.endpoint;
    by_destination_[FlowKey6::of({}, {}, address, port, service.protocol)] = &service - services_.data();
    addresses_.insert(address);
    if (service.check.kind != Check::Kind::kNone) probe_sources_.insert(service.check.source);
    for (const Backend& backend : service.backends) members_.insert(service.member(backend.endpoint));
  }
}

std::shared_ptr<const Maglev> Plan::table_of(const std::vector<Maglev::Member>& members) const {
  auto found = std::ranges::find(tables_, members, &Maglev::members);
  return found == tables_.end() ? nullptr : *found;
}

bool Plan::build(size_t most, const Plan* earlier) {
  while (tables_.size() < services_.size()) {
    std::vector<Maglev::Member> members;
    for (const auto& [endpoint, weight] : services_[tables_.size()].backends)
      members.push_back({hash_key(endpoint.address, endpoint.port.value()), weight});
    std::shared_ptr<const Maglev> table = table_of(members);
    if (!table && earlier != nullptr) table = earlier->table_of(members);
    if (!table && most-- == 0) return false;
    tables_.push_back(table ? table : std::make_shared<const Maglev>(std::move(members)));
  }
  return true;
}

const Service* Plan::service_for(const FlowKey6& flow) const {
  auto found = by_destination_.find(flow.destination_only());
  return found == by_destination_.end() ? nullptr : &services_[found->second];
}

}  // namespace flowkeel::balancer
