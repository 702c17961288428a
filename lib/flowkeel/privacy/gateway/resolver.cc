#include <flowkeel/privacy/gateway/resolver.hh>

namespace flowkeel::privacy {
namespace {

constexpr size_t kKnownNames = 1 << 15;

}  // namespace

Resolver::Resolver(Gateway& gateway, const Rewrites& rewrites, const Namer& namer)
    : gateway_(gateway), rewrites_(rewrites), namer_(namer), known_(kKnownNames) {
  for (const Endpoint& address : rewrites.pool) pool_names_.push_back(pool_name(namer, address));
}

std::optional<Endpoint> Resolver::search(const Endpoint& name, const Endpoint& sealed) const {
  if (sealed.ipv4) return namer_.reveal(name.address, name.port);
  auto is_named = [&](const Endpoint& end) { return namer_.alone(end, labels_of(name)) == name.address; };
  if (is_named(sealed)) return sealed;
  if (rewrites_.in_pool(sealed)) {
    FlowKey6 key = Alias::key_of(name);
    SharedTable<Alias>::Place place(*gateway_.aliases, key, gateway_.aliases->hash(key));
    return place.value != nullptr ? std::optional(place.value->endpoint) : std::nullopt;
  }
  for (const auto& [front, backends] : rewrites_.services) {
    if (front != sealed) {
      if (std::ranges::count(backends, sealed) != 0 && is_named(front)) return front;
    } else if (auto at = std::ranges::find_if(backends, is_named); at != backends.end()) {
      return *at;
    }
  }
  return std::nullopt;
}

std::optional<Endpoint> Resolver::identify(const Endpoint& name, const Endpoint& sealed) {
  if (is_pool_label(label_of(name.address))) {
    auto at = std::ranges::find(pool_names_, name.address);
    if (at == pool_names_.end()) return std::nullopt;
    const Endpoint& address = rewrites_.pool[at - pool_names_.begin()];
    return Endpoint{address.address, name.port, sealed.protocol, address.ipv4};
  }
  // A genuine name's suffix is as good as a hash, and no other is kept.
  Known& known = known_[name.address.raw[1] % kKnownNames];
  if (known.name == name && name.address != Ipv6{}) return known.endpoint;
  std::optional<Endpoint> found = search(name, sealed);
  if (found) known = {name, *found};
  return found;
}

std::optional<FlowKey6> Resolver::resolve(const FlowKey6& sealed, const FlowKey6& names,
                                          Direction direction) {
  std::array<Endpoint, 2> ends;
  for (size_t side : {0, 1}) {
    const Endpoint was = endpoint_of(sealed, side);
    std::optional<Endpoint> now = identify(endpoint_of(names, side), was);
    if (!now || now->ipv4 != was.ipv4 || now->protocol != was.protocol) return std::nullopt;
    bool allowed =
        *now == was ||
        (side == 0
             ? (direction == Direction::kForward && rewrites_.in_pool(*now)) || rewrites_.serves(*now, was)
             : (rewrites_.in_pool(was) && !rewrites_.in_pool(*now)) || rewrites_.serves(was, *now));
    if (!allowed) return std::nullopt;
    ends[side] = *now;
  }
  return flow_between(ends[0], ends[1]);
}

}  // namespace flowkeel::privacy
