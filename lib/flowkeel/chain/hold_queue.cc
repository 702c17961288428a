#include <flowkeel/chain/hold_queue.hh>

#include <flowkeel/net/flow6.hh>
#include <flowkeel/net/hash.hh>

namespace flowkeel::chain {
namespace {

constexpr size_t kCandidates = 16;

template <class Key>
uint64_t hash_of_flow(Bytes packet) {
  BasicFlow<Key> flow;
  parse_flow(packet, flow);
  return hash_key(flow.key, 0);
}

uint64_t flow_hash(const Packet& packet) {
  Bytes bytes = packet.bytes();
  return is_ipv6(bytes) ? hash_of_flow<FlowKey6>(bytes) : hash_of_flow<FlowKey>(bytes);
}

}  // namespace

std::span<HoldQueue::Latest> HoldQueue::candidates(uint64_t flow) {
  size_t homes = 4 * ring_.size();
  if (flows_.empty()) flows_.resize(homes + kCandidates);
  return {&flows_[flow & (homes - 1)], kCandidates};
}

void HoldQueue::note(uint64_t flow, uint64_t after) {
  for (Latest& latest : candidates(flow)) {
    if (latest.flow != flow && latest.after > first_) continue;
    latest = {flow, after};
    return;
  }
  unindexed_until_ = after;
}

size_t HoldQueue::pop_safe(Position safe, size_t most, std::vector<Packet>& out) {
  const Held* const ring = ring_.data();
  const uint64_t mask = ring_.size() - 1;
  const uint64_t first = first_;
  size_t count = 0;
  for (most = std::min(most, size()); count < most && ring[(first + count) & mask].needs <= safe;) count++;
  if (count == 0) return 0;
  out.resize(out.size() + count);
  Packet* const to = &out[out.size() - count];
  for (size_t i = 0; i < count; i++) to[i] = ring[(first + i) & mask].packet;
  first_ += count;
  return count;
}

bool HoldQueue::holds_flow_of(const Packet& packet) {
  if (empty()) return false;
  for (indexed_ = std::max(indexed_, first_); indexed_ < next_; indexed_++) {
    note(flow_hash(ring_[indexed_ & (ring_.size() - 1)].packet), indexed_ + 1);
  }
  uint64_t flow = flow_hash(packet);
  return unindexed_until_ > first_ || std::ranges::any_of(candidates(flow), [&](const Latest& latest) {
           return latest.flow == flow && latest.after > first_;
         });
}

}  // namespace flowkeel::chain
