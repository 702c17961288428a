// What the network functions share: their view of a packet, and a batch loop that hides cache misses.
#pragma once

#include <flowkeel/net/flow6.hh>
#include <flowkeel/state.hh>

namespace flowkeel {

inline constexpr size_t kBatch = 32;
inline constexpr uint32_t kDefaultCapacity = 1 << 18;

// One packet on its way through a function.
struct Work {
  uint8_t* ip;
  uint32_t size;
  // Results:
  Stamp stamp;
  Drop drop;
  uint8_t output;
  // Scratch:
  Flow flow;
  uint64_t hash;
  Flow6 flow6;

  // `Key` is FlowKey or FlowKey6.
  template <class Key>
  auto& flow_of() {
    if constexpr (std::is_same_v<Key, FlowKey6>) {
      return flow6;
    } else {
      return flow;
    }
  }
  template <class Key>
  const BasicFlow<Key>& flow_of() const {
    return const_cast<Work*>(this)->flow_of<Key>();
  }
  bool is_ipv6() const { return flowkeel::is_ipv6({ip, size}); }
};

// Cuts a batch into runs of one IP version, and gives each to its function. What is not IPv6 counts as IPv4.
template <class Run4, class Run6>
inline void by_version(std::span<Work> batch, Run4 run4, Run6 run6) {
  while (!batch.empty()) {
    bool six = batch[0].is_ipv6();
    size_t count = 1;
    while (count < batch.size() && batch[count].is_ipv6() == six) count++;
    six ? run6(batch.first(count)) : run4(batch.first(count));
    batch = batch.subspan(count);
  }
}

// Parses every packet and prefetches the table entry for key_of(flow). Then calls decide(work), which
// returns a Drop, and stamps each packet with only what that call touched. In between, foresee(newcomers) may
// prefetch for the packets that seem to have no entry.
template <class Key = FlowKey, class AnyTable, class KeyOf, class Decide, class Foresee = std::nullptr_t>
inline void for_each_flow(AnyTable& table, std::span<Work> batch, KeyOf key_of, Decide decide,
                          Foresee foresee = nullptr) {
  for (Work& work : batch) {
    work.drop = parse_flow({work.ip, work.size}, work.flow_of<Key>());
    work.hash = table.hash_of(key_of(work.flow_of<Key>()));
    table.prefetch_bucket(work.hash);
  }
  if constexpr (std::is_null_pointer_v<Foresee>) {
    for (Work& work : batch) table.prefetch_entry(work.hash);
  } else {
    std::array<const Work*, kBatch> newcomers;
    size_t count = 0;
    for (Work& work : batch) {
      if (!table.prefetch_entry(work.hash) && work.drop == Drop::kNone && count < kBatch) [[unlikely]]
        newcomers[count++] = &work;
    }
    if (count != 0) foresee(std::span(newcomers).first(count));
  }

  Partition& partition = table.partition();
  Stamp whole_batch = partition.take_stamp();
  for (Work& work : batch) {
    work.drop = decide(work);
    work.stamp = partition.take_stamp();
  }
  partition.depend(whole_batch);
}

// The key as a packet from the inside would have it.
template <class Key>
Key oriented(const Key& key, Direction direction) {
  return direction == Direction::kForward ? key : key.reversed();
}

}  // namespace flowkeel
