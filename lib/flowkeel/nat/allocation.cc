// The part of Translator that chooses public endpoints. It changes no state, so a replay may choose otherwise.
#include <flowkeel/functions/port_search.hh>
#include <flowkeel/nat/translator.hh>

namespace flowkeel::nat {

// What grant() looks at first: the host, and whether its own port is free at its address.
template <class Key>
void Translator<Key>::prefetch_grants(std::span<const Work* const> newcomers) const {
  auto hash_of_host = [&](const Work* work) { return hosts.hash_of(work->flow_of<Key>().key.source()); };
  for (const Work* work : newcomers) {
    if (tracks_hosts()) hosts.prefetch_bucket(hash_of_host(work));
    if (behaviour_.random_ports) continue;
    const Key& key = work->flow_of<Key>().key;
    End outside{pool_.at(home_number(key.source())), key.source_port()};
    Key reply = key_between<Key>(outside, far_end(key, kInside), key.protocol(), kOutside);
    mappings.prefetch_bucket(mappings.hash_of(match_key(behaviour_.style, reply, kOutside)));
  }
  if (!tracks_hosts()) return;
  for (const Work* work : newcomers) hosts.prefetch_entry(hash_of_host(work));
}

template <class Key>
auto Translator<Key>::grant(const Key& key) -> Grant {
  End inside = near_end(key, kInside);
  if (key.protocol() != Key::kIcmp) {
    // What a server sends of its own accord comes from where its clients find it (RFC 4787, REQ-1).
    if (std::optional<End> outside = forwards_->outside_of(key.protocol(), inside)) {
      return {*outside, Role::kForwarded};
    }
  }
  const Host<Address>* host = host_of(inside.address);
  if (at_limit(host)) return {{}, {}, Drop::kHostLimit};

  std::optional<End> outside;
  auto size = pool_.size();
  if (size == 1) {
    outside = free_port(key, pool_.at(0));
  } else if (host != nullptr && pool_.contains(host->paired)) {
    // Its packet is dropped rather than given a second address (RFC 7857, 4).
    outside = free_port(key, host->paired);
  } else {
    auto home = home_number(inside.address);
    outside = free_port(key, pool_.at(home));
    decltype(size) start = outside ? 0 : random_.next();
    // A host that cannot be remembered must not move.
    unsigned spares = hosts.size() < hosts.capacity() ? kSpareAddresses : 0;
    for (unsigned spare = 0; !outside && spare < spares && spare < size - 1; spare++) {
      outside = free_port(key, pool_.at((home + 1 + (start + spare) % (size - 1)) % size));
    }
  }
  return outside ? Grant{*outside} : Grant{{}, {}, Drop::kNoPort};
}

template <class Key>
auto Translator<Key>::free_port(const Key& key, const Address& address) -> std::optional<End> {
  constexpr uint16_t kFirstUserPort = 1024;
  const Sharding& sharding = behaviour_.sharding;
  unsigned shard = sharding.of_flow(key);
  const uint64_t leased = lessee == nullptr         ? ~uint64_t{0}
                          : lessee->seat != nullptr ? lessee->seat->blocks
                                                    : 0;
  if (leased == 0) return std::nullopt;
  End outside{address, {}};
  auto takes = [&](uint16_t port) {
    outside.port = Be16::of(port);
    if (!sharding.may_hand_out(outside.port, shard) || (leased & Seat::block_of(port)) == 0) return false;
    Key reply = key_between<Key>(outside, far_end(key, kInside), key.protocol(), kOutside);
    return mappings.peek(match_key(behaviour_.style, reply, kOutside)) == nullptr &&
           !forwards_->inside_of(key.protocol(), outside) &&
           (forwarded.peek() == 0 || mappings.peek(tagged(reply, Role::kForwarded, kOutside)) == nullptr);
  };

  PortRange all = behaviour_.ports;
  uint16_t own = key.source_port().value();
  if (!behaviour_.random_ports && all.contains(own) && takes(own)) return outside;

  // First among the ports of its own range and parity (RFC 4787, REQ-3a and REQ-4), which a ping has none of.
  bool has_port = key.protocol() != Key::kIcmp;
  bool parity = has_port && behaviour_.parity;
  PortRange like = all;
  if (has_port && all.low < kFirstUserPort && all.high >= kFirstUserPort) {
    like =
        own < kFirstUserPort ? PortRange{all.low, kFirstUserPort - 1} : PortRange{kFirstUserPort, all.high};
  }
  uint32_t tries = kPortTries * sharding.count() * (64 / std::popcount(leased));
  if (parity || like.size() != all.size()) {
    auto takes_like = [&](uint16_t port) { return (!parity || port % 2 == own % 2) && takes(port); };
    if (search_ports(like, tries, random_.next(), false, takes_like)) return outside;
  }
  return search_ports(all, tries, random_.next(), false, takes) ? std::optional(outside) : std::nullopt;
}

}  // namespace flowkeel::nat
