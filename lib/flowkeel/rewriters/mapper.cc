#include <flowkeel/rewriters/mapper.hh>

namespace flowkeel {

void Mapper::make_ring(std::span<const uint32_t> ids, uint32_t points, uint32_t seed) {
  seed_ = seed;
  for (uint32_t route = 0; route < ids.size(); route++) {
    for (uint32_t point = 0; point < points; point++) {
      ring_.emplace_back(hash_key(uint64_t{ids[route]} << 32 | point, seed), route);
    }
  }
  std::ranges::sort(ring_);
}

size_t Mapper::first_route(Ipv4 source) const {
  if (ring_.empty()) return rotates() ? next_route.get() : 0;
  auto next = std::ranges::lower_bound(ring_, std::pair{hash_key(source.raw, seed_), 0U});
  return (next == ring_.end() ? ring_.front() : *next).second;
}

void Mapper::took(const Choice& choice) {
  if (rotates()) next_route.set(choice.route + 1);
  SharedPattern& shared = *routes[choice.route].pattern;
  if (shared.sequential() && shared.pattern.source_ports) {
    shared.next_port.set(choice.to.source_port().value() + 1 - shared.pattern.source_ports->low);
  }
}

}  // namespace flowkeel
