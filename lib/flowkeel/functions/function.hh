// What the network functions share: their view of a packet, and a batch loop that hides cache misses.
#pragma once

#include <flowkeel/net/flow.hh>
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
};

// Parses every packet and prefetches the table entry for key_of(flow). Then calls decide(work), which
// returns a Drop, and stamps each packet with only what that call touched.
template <class AnyTable, class KeyOf, class Decide>
inline void for_each_flow(AnyTable& table, std::span<Work> batch, KeyOf key_of, Decide decide) {
  for (Work& work : batch) {
    work.drop = parse_flow({work.ip, work.size}, work.flow);
    work.hash = table.hash_of(key_of(work.flow));
    table.prefetch_bucket(work.hash);
  }
  for (Work& work : batch) table.prefetch_entry(work.hash);

  Partition& partition = table.partition();
  Stamp whole_batch = partition.take_stamp();
  for (Work& work : batch) {
    work.drop = decide(work);
    work.stamp = partition.take_stamp();
  }
  partition.depend(whole_batch);
}

// The key as a packet from the inside would have it.
inline FlowKey oriented(const FlowKey& key, Direction direction) {
  return direction == Direction::kForward ? key : key.reversed();
}

}  // namespace flowkeel
