#include <flowkeel/chain/spread.hh>

#include <flowkeel/functions/function.hh>

#include <cmath>

namespace flowkeel::chain {

Spread::Spread(std::span<const Layout::Group> instances) {
  lessees_.fill(kNobody);
  std::array<double, std::tuple_size_v<decltype(buckets_)>> best{};
  for (size_t i = 0; i < instances.size(); i++) {
    const Layout::Group& group = instances[i];
    translates_ = translates_ || group.blocks.has_value();
    for (size_t block = 0; block < lessees_.size(); block++) {
      if (group.weight != 0 && (group.blocks.value_or(0) >> block & 1) != 0) lessees_[block] = i;
    }
    for (size_t bucket = 0; bucket < buckets_.size(); bucket++) {
      const double chance =
          std::ldexp(static_cast<double>(hash_text(group.function, bucket) >> 12) + 0.5, -52);
      const double score = group.weight / -std::log(chance);
      if (score > best[bucket]) std::tie(best[bucket], buckets_[bucket]) = std::pair(score, i);
    }
  }
}

// A NAT's flow goes out by its inside endpoint, which has one mapping, and comes back to whoever handed out its port.
template <class Key>
size_t Spread::choose_as(Bytes packet, Direction direction) const {
  BasicFlow<Key> flow;
  parse_flow(packet, flow);
  const Key key = oriented(flow.key, direction);
  if (translates_ && direction == Direction::kReverse) {
    const uint8_t lessee = lessees_[std::countr_zero(Seat::block_of(key.source_port().value()))];
    if (lessee != kNobody) return lessee;
  }
  return buckets_[hash_key(translates_ ? key.source_only() : key, 0) % buckets_.size()];
}

size_t Spread::choose(Bytes packet, Direction direction) const {
  return is_ipv6(packet) ? choose_as<FlowKey6>(packet, direction) : choose_as<FlowKey>(packet, direction);
}

}  // namespace flowkeel::chain
