#include <flowkeel/nat/translator.hh>

#include <flowkeel/net/rewrite6.hh>

namespace flowkeel::nat {

template <class Key>
Translator<Key>::Translator(Behaviour behaviour, Pool<Address> pool, const Keystream::Secret& secret)
    : behaviour_(std::move(behaviour)), pool_(std::move(pool)), random_(secret) {
  mappings.watch([this](const Record& record, Turnover turnover) { count(record, turnover); });
}

template <class Key>
bool Translator<Key>::allocate(uint32_t capacity, uint64_t seed) {
  // Every host has a mapping, so a table as large cannot fill first.
  bool limited = behaviour_.host_limit != Behaviour::kNoLimit;
  uint32_t most_hosts = limited ? capacity : std::min(capacity, behaviour_.remembered_hosts);
  return mappings.allocate(capacity, seed) && (!tracks_hosts() || hosts.allocate(most_hosts, seed));
}

template <class Key>
void Translator<Key>::set_forwards(std::shared_ptr<const Forwards<Key>> forwards) {
  std::lock_guard lock(forwards_mutex_);
  next_forwards_ = std::move(forwards);
  forwards_changed_ = true;
}

template <class Key>
inline void Translator<Key>::track(Entry entry, const Packet& packet, unsigned side) {
  if (entry->shared) return;
  TcpProgress progress = entry->progress.after(packet, side, TcpProgress::Evidence::kAck);
  if (progress == entry->progress) [[likely]]
    return;
  Record next = *entry;
  next.progress = progress;
  mappings.update(entry, next, progress.timeout(behaviour_.timeouts));
}

// For a packet to or from the entry's peer.
template <class Key>
[[gnu::always_inline]] inline void Translator<Key>::follow(Entry entry, const Packet& packet, unsigned side) {
  if (packet.kind == Flow::kTcp) track(entry, packet, side);
  refresh(entry, packet, side);
}

template <class Key>
template <Style S, unsigned Side>
[[gnu::always_inline]] inline auto Translator<Key>::find(const Packet& packet, uint64_t hash) -> Found {
  if (pings_inward(packet, Side)) [[unlikely]]
    return find_other(packet, Side, {});
  Entry entry = mappings.look_up(match_key(S, packet.key, Side), hash);
  if (!entry || (S == Style::kEndpoint && entry->peer != far_end(packet.key, Side))) [[unlikely]]
    return find_other(packet, Side, entry);
  follow(entry, packet, Side);
  return entry;
}

template <class Key>
template <Style S, unsigned Side>
[[gnu::always_inline]] inline Drop Translator<Key>::decide(Work& work) {
  const Packet& packet = work.flow_of<Key>();
  if (work.drop != Drop::kNone) [[unlikely]]
    return work.drop;
  if (packet.kind > Flow::kIcmpError) [[unlikely]]
    return Drop::kUnsupported;
  Found found = find<S, Side>(packet, work.hash);
  if (found.drop != Drop::kNone) [[unlikely]]
    return found.drop;
  work.output = Side;
  if (Side == kInside && pool_.contains(packet.key.destination())) [[unlikely]]
    return hairpin(work, *found.record);
  rewrite(work.ip, packet, translated(*found.record, packet.key, Side));
  return Drop::kNone;
}

// Treats the packet as if it had left and come back, so that it has its public source (RFC 4787, REQ-9a). If another
// shard knows its destination, it must really do so.
template <class Key>
Drop Translator<Key>::hairpin(Work& work, const Record& source) {
  const Packet& packet = work.flow_of<Key>();
  Packet turned = packet;
  turned.key = translated(source, packet.key, kInside);
  if (behaviour_.sharding.of_flow(turned.key.reversed()) == behaviour_.sharding.of_flow(packet.key)) {
    uint64_t hash = mappings.hash_of(match_key(behaviour_.style, turned.key, kOutside));
    Stamp outward = mappings.partition().take_stamp();
    Found found = behaviour_.style == Style::kFlow ? find<Style::kFlow, kOutside>(turned, hash)
                                                   : find<Style::kEndpoint, kOutside>(turned, hash);
    mappings.partition().depend(outward);
    if (found.drop == Drop::kNone) {
      turned.key = translated(*found.record, turned.key, kOutside);
      work.output = kOutside;
    } else if (packet.kind != Flow::kEcho || found.drop != Drop::kNoFlow) {
      // A ping that is not forwarded goes on to whoever answers for the address.
      return found.drop;
    }
  }
  rewrite(work.ip, packet, turned.key);
  return Drop::kNone;
}

template <class Key>
template <Style S, unsigned Side>
void Translator<Key>::process_as(std::span<Work> batch) {
  for_each_flow<Key>(
      mappings, batch, [](const Packet& packet) { return match_key(S, packet.key, Side); },
      [this](Work& work) { return decide<S, Side>(work); },
      [this](std::span<const Work* const> newcomers) {
        if (Side == kInside) prefetch_grants(newcomers);
      });
}

template <class Key>
void Translator<Key>::process(unsigned side, std::span<Work> batch) {
  if (forwards_changed_) [[unlikely]] {
    std::lock_guard lock(forwards_mutex_);
    forwards_ = next_forwards_;
    forwards_changed_ = false;
  }
  constexpr Style kEndpoint = Style::kEndpoint, kFlow = Style::kFlow;
  if (behaviour_.style == kFlow) {
    side == kInside ? process_as<kFlow, kInside>(batch) : process_as<kFlow, kOutside>(batch);
  } else {
    side == kInside ? process_as<kEndpoint, kInside>(batch) : process_as<kEndpoint, kOutside>(batch);
  }
}

// This file comes last in its folder's unit, so every member has been defined by now.
template class Translator<FlowKey>;
template class Translator<FlowKey6>;

}  // namespace flowkeel::nat
