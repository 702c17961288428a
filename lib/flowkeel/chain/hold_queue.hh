// Packets that wait for their state to be replicated.
#pragma once

#include <flowkeel/chain/types.hh>

namespace flowkeel::chain {

// First in, first out. A packet that need not wait may pass the queue, unless its own flow is in it.
class HoldQueue {
 public:
  struct Held {
    Packet packet;
    Position needs;
  };

  explicit HoldQueue(size_t limit) : limit_(limit) {}

  bool empty() const { return first_ == next_; }
  size_t size() const { return next_ - first_; }

  // False if the queue is full.
  [[nodiscard]] bool push(const Packet& packet, Position needs) {
    if (size() == limit_) return false;
    if (ring_.empty()) [[unlikely]]
      ring_.resize(std::bit_ceil(limit_));
    ring_[next_++ & (ring_.size() - 1)] = {packet, needs};
    return true;
  }
  // Takes packets from the start of `packets` while they need more than `safe` and fewer than `most` are held.
  // Returns how many.
  template <class NeedsOf>
  size_t push_waiting(std::span<const Packet> packets, NeedsOf needs_of, Position safe, size_t most) {
    if (ring_.empty()) return 0;
    const size_t room = std::min(most, limit_) - std::min({most, limit_, size()});
    Held* const ring = ring_.data();
    const uint64_t mask = ring_.size() - 1;
    uint64_t next = next_;
    for (const Packet& packet : packets.first(std::min(packets.size(), room))) {
      const Position needs = needs_of(packet);
      if (needs <= safe) break;
      ring[next++ & mask] = {packet, needs};
    }
    return next - std::exchange(next_, next);
  }
  // Moves up to `most` packets from the front to `out`, while they need no more than `safe`. Returns how many.
  size_t pop_safe(Position safe, size_t most, std::vector<Packet>& out);
  const Held& front() const { return ring_[first_ & (ring_.size() - 1)]; }
  // Valid until the next push.
  const Held& pop() { return ring_[first_++ & (ring_.size() - 1)]; }

  bool holds_flow_of(const Packet& packet);

 private:
  struct Latest {
    uint64_t flow = 0;
    uint64_t after = 0;  // the flow is in the queue while first_ is below this
  };

  std::span<Latest> candidates(uint64_t flow);
  void note(uint64_t flow, uint64_t after);

  size_t limit_;
  std::vector<Held> ring_;
  uint64_t first_ = 0;
  uint64_t next_ = 0;

  // Flows are indexed only once some packet asks to pass. Under a function that writes for every packet,
  // none ever does.
  std::vector<Latest> flows_;
  uint64_t indexed_ = 0;
  uint64_t unindexed_until_ = 0;  // a flow found no room in the index, so nothing passes until it has left
};

}  // namespace flowkeel::chain
