// The part of Translator for packets between ends that no mapping names: new flows, a mapping's other peers, and the
// connections of port forwards.
#include <flowkeel/nat/translator.hh>

namespace flowkeel::nat {
namespace {

template <class Key>
bool can_open(const BasicFlow<Key>& packet) {
  if (packet.kind == Flow::kTcp) return TcpProgress::opens(packet.tcp_flags);
  return packet.kind == Flow::kUdp || packet.kind == Flow::kEcho;
}

}  // namespace

// `mapping` is that of the packet's endpoint, if it has one.
template <class Key>
auto Translator<Key>::find_other(const Packet& packet, unsigned side, Entry mapping) -> Found {
  // A forwarded connection does not depend on the look-up that missed, and need not wait for another's erasure.
  Stamp read = mappings.partition().take_stamp();
  if (Entry entry = find_forwarded(packet, side)) {
    follow(entry, packet, side);
    return entry;
  }
  mappings.partition().depend(read);

  if (side == kOutside && can_open(packet)) {
    // Before the mapping, which may have had this port since before it was forwarded.
    if (std::optional<End> inside = forward_for(packet)) {
      return open_forwarded(packet, side, *inside, near_end(packet.key, side));
    }
  }
  if (!mapping) return side == kInside && can_open(packet) ? open_outward(packet) : Drop::kNoFlow;
  if (Drop drop = filter(packet, side, *mapping); drop != Drop::kNone) return drop;
  follow_other(mapping, packet, side);
  return mapping;
}

// For a packet to or from someone other than the entry's peer. Only the inside host can change the entry.
template <class Key>
void Translator<Key>::follow_other(Entry entry, const Packet& packet, unsigned side) {
  refresh(entry, packet, side);
  if (packet.kind != Flow::kTcp || entry->shared || side == kOutside || is_reset(packet)) return;
  Record next = *entry;
  next.shared = !next.progress.closed();
  if (!next.shared) {
    next.peer = far_end(packet.key, side);
    next.progress = TcpProgress{}.after(packet, side, TcpProgress::Evidence::kAck);
  }
  const Timeouts& timeouts = behaviour_.timeouts;
  mappings.update(entry, next, next.shared ? timeouts.tcp : next.progress.timeout(timeouts));
}

template <class Key>
auto Translator<Key>::find_forwarded(const Packet& packet, unsigned side) -> Entry {
  bool pings_outward = packet.kind == (side == kInside ? Flow::kEcho : Flow::kEchoReply);
  if (forwarded.peek() == 0 || pings_outward) return {};
  // A miss would make the packet wait for every erasure, and only a packet that writes could care.
  Key key = tagged(packet.key, Role::kForwarded, side);
  Entry entry = mappings.peek(key) != nullptr ? mappings.look_up(key) : Entry();
  if (!entry || !entry->progress.closed() || !can_open(packet)) return entry;
  // A new connection on the same ports: the forward may have changed since.
  mappings.erase(entry);
  return {};
}

template <class Key>
auto Translator<Key>::forward_for(const Packet& packet) const -> std::optional<End> {
  std::optional<End> inside = forwards_->inside_of(packet.key.protocol(), near_end(packet.key, kOutside));
  if (!observed(inside.has_value())) return std::nullopt;
  End end = inside.value_or(End{});
  return End{observed(end.address), observed(end.port)};
}

// A mapping lets in its own peer. Any other needs a permit, which the first packet to that peer makes.
template <class Key>
Drop Translator<Key>::filter(const Packet& packet, unsigned side, const Record& mapping) {
  if (behaviour_.filtering == Filtering::kEndpoint) return Drop::kNone;
  End peer = far_end(packet.key, side);
  End permitted = peer;
  if (behaviour_.filtering == Filtering::kAddress) {
    if (peer.address == mapping.peer.address) return Drop::kNone;
    permitted.port = {};
  }
  std::array<Key, 2> keys =
      keys_between(Role::kPermit, mapping.inside(), mapping.outside(), permitted, packet);
  Entry permit = mappings.look_up(keys[side]);
  // After a failover a permit may outlive its mapping, and the port may have another owner by now.
  if (permit && permit->keys == keys) {
    permit->peer == peer ? follow(permit, packet, side) : follow_other(permit, packet, side);
    return Drop::kNone;
  }
  if (side == kOutside) return Drop::kFiltered;
  if (!can_open(packet)) return Drop::kNoFlow;
  if (!mapping.shared && mapping.progress.closed())
    return Drop::kNone;  // this peer takes the last one's place
  for (const Key& key : keys) {
    if (Entry stale = mappings.look_up(key)) mappings.erase(stale);
  }
  if (at_limit(host_of(mapping.inside().address))) return Drop::kHostLimit;
  return insert(packet, side, Role::kPermit, keys).drop;
}

template <class Key>
auto Translator<Key>::open_outward(const Packet& packet) -> Found {
  Grant granted = grant(packet.key);
  // It follows from chance and from the forwards, neither of which a replay has.
  if (Drop drop = observed(granted.drop); drop != Drop::kNone) return drop;
  End outside{observed(granted.outside.address), observed(granted.outside.port)};
  End inside = near_end(packet.key, kInside);
  if (observed(granted.role) == Role::kForwarded) return open_forwarded(packet, kInside, inside, outside);

  Key reply = key_between<Key>(outside, far_end(packet.key, kInside), packet.key.protocol(), kOutside);
  std::array keys{match_key(behaviour_.style, packet.key, kInside),
                  match_key(behaviour_.style, reply, kOutside)};
  // The port's last mapping may have expired and not yet been swept.
  if (mappings.look_up(keys[kOutside])) return Drop::kNoPort;
  return insert(packet, kInside, Role::kMapping, keys);
}

template <class Key>
auto Translator<Key>::open_forwarded(const Packet& packet, unsigned side, const End& inside,
                                     const End& outside) -> Found {
  End peer = far_end(packet.key, side);
  std::array<Key, 2> keys = keys_between(Role::kForwarded, inside, outside, peer, packet);
  for (unsigned from : {kInside, kOutside}) {
    // One of its ends may already talk to this peer under another name.
    Key key = key_between<Key>(from == kInside ? inside : outside, peer, packet.key.protocol(), from);
    Entry mapping =
        packet.kind == Flow::kEcho ? Entry() : mappings.look_up(match_key(behaviour_.style, key, from));
    for (Entry rival : {mappings.look_up(keys[from]), mapping}) {
      if (!rival || rival->peer != peer) continue;
      if (rival->shared || !rival->progress.closed()) return Drop::kNoPort;
      mappings.erase(rival);
    }
  }
  if (forwarded.peek() >= behaviour_.forward_limit) return Drop::kHostLimit;
  return insert(packet, side, Role::kForwarded, keys);
}

template <class Key>
auto Translator<Key>::insert(const Packet& packet, unsigned side, Role role, const std::array<Key, 2>& keys)
    -> Found {
  Record record{keys, far_end(packet.key, side), role, false, {}};
  Entry entry = mappings.insert(record, timeout_of(record.protocol(), {}, behaviour_.timeouts));
  return entry ? Found(entry) : Drop::kTableFull;
}

template <class Key>
void Translator<Key>::count(const Record& record, Turnover turnover) {
  // Entries that a hot-swap brought may never have been counted.
  auto after = [&](uint32_t count) {
    return turnover == Turnover::kInserted ? count + 1 : std::max(count, 1U) - 1;
  };
  if (record.role == Role::kForwarded) return forwarded.set(after(forwarded.peek()));
  if (!tracks_hosts()) return;
  Host<Address> host{record.inside().address, record.outside().address};
  auto entry = hosts.look_up(host.address);
  host.entries = after(entry ? entry->entries : 0);
  if (entry && turnover != Turnover::kInserted) host.paired = entry->paired;
  if (entry) {
    host.entries == 0 ? hosts.erase(entry) : hosts.update(entry, host, kUntilErased);
  } else if (host.entries != 0) {
    hosts.insert(host, kUntilErased);
  }
}

}  // namespace flowkeel::nat
