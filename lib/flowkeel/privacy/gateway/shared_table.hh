// A bounded hash table that all of a gateway's threads use. It is in segments, each with its own lock, and its
// entries lie together, so that memory is touched only as flows come.
#pragma once

#include <flowkeel/net/hash.hh>
#include <flowkeel/net/prefetch.hh>
#include <flowkeel/privacy/crypto/contexts.hh>
#include <flowkeel/privacy/crypto/names.hh>

#include <vector>

namespace flowkeel::privacy {

// Negative if `then` is later. Both are Unix times.
constexpr int32_t seconds_since(uint32_t then, uint32_t now) { return static_cast<int32_t>(now - then); }

// `Value::expiry()` is the time from which an entry's room is free. A full table gives up, of a few entries, the one
// that is nearest to it.
template <class Value>
class SharedTable {
  struct Slot {
    FlowKey6 key;
    uint32_t next;  // as a head: a place in `slots` plus one, or 0
    Value value;
  };
  struct alignas(64) Segment {
    SpinLock lock;
    uint32_t hand = 0;
    std::atomic<uint64_t> evictions = 0;
    std::atomic<uint32_t> size = 0;
    std::vector<std::atomic<uint32_t>> heads;
    std::vector<Slot> slots;  // never moved
  };

 public:
  // Holds the key's segment while it lives.
  class Place {
   public:
    Place(SharedTable& table, const FlowKey6& key, uint64_t hash)
        : table_(table),
          segment_(table.segment(hash)),
          guard_(segment_.lock, table.threaded_),
          key_(key),
          hash_(hash) {
      for (uint32_t at = table.head(hash).load(std::memory_order_relaxed); at != 0;) {
        Slot& slot = segment_.slots[at - 1];
        if (slot.key.rest == key.rest && same_addresses(slot.key, key)) {
          value = &slot.value;
          return;
        }
        at = slot.next;
      }
    }

    // Only while `value` is null.
    Value& insert(uint32_t now) {
      uint32_t at = table_.vacate(segment_, now);
      auto& head = table_.head(hash_);
      segment_.slots[at] = {key_, head.load(std::memory_order_relaxed), {}};
      head.store(at + 1, std::memory_order_relaxed);
      return *(value = &segment_.slots[at].value);
    }

    Value* value = nullptr;

   private:
    SharedTable& table_;
    Segment& segment_;
    SpinLock::Guard guard_;
    const FlowKey6& key_;
    uint64_t hash_;
  };

  SharedTable(uint32_t capacity, bool threaded)
      : each_((capacity + kSegments - 1) / kSegments), mask_(std::bit_ceil(each_) - 1), threaded_(threaded) {
    for (Segment& segment : segments_) {
      segment.heads = std::vector<std::atomic<uint32_t>>(mask_ + 1);
      segment.slots.reserve(each_);
    }
  }

  uint64_t hash(const FlowKey6& key) const { return hash_key(key, seed_); }
  void prefetch_head(uint64_t hash) { prefetch(&head(hash)); }
  void prefetch_entry(uint64_t hash) {
    if (uint32_t at = head(hash).load(std::memory_order_relaxed)) {
      const auto* slot = reinterpret_cast<const char*>(segment(hash).slots.data() + at - 1);
      prefetch(slot);
      prefetch(slot + sizeof(Slot) - 1);
    }
  }

  uint64_t size() const { return total(&Segment::size); }
  uint64_t evictions() const { return total(&Segment::evictions); }
  size_t memory() const { return size() * sizeof(Slot) + size_t{kSegments} * (mask_ + 1) * sizeof(uint32_t); }

 private:
  static constexpr uint32_t kSegments = 64, kSampled = 8;

  Segment& segment(uint64_t hash) { return segments_[hash % kSegments]; }
  std::atomic<uint32_t>& head(uint64_t hash) { return segment(hash).heads[hash >> 32 & mask_]; }

  uint64_t total(auto counter) const {
    uint64_t sum = 0;
    for (const Segment& segment : segments_) sum += segment.*counter;
    return sum;
  }

  // A slot that is in no chain.
  uint32_t vacate(Segment& segment, uint32_t now) {
    auto& slots = segment.slots;
    const uint32_t size = slots.size();
    uint32_t victim = 0;
    int32_t overdue = INT32_MIN;
    for (uint32_t looks = size == each_ ? kSampled : std::min(size, 1U); looks > 0 && overdue < 0; looks--) {
      segment.hand = segment.hand + 1 < size ? segment.hand + 1 : 0;
      if (int32_t late = seconds_since(slots[segment.hand].value.expiry(), now); late > overdue) {
        overdue = late;
        victim = segment.hand;
      }
    }
    if (overdue < 0 && size < each_) {
      slots.emplace_back();
      segment.size.store(size + 1, std::memory_order_relaxed);
      return size;
    }
    if (overdue < 0) segment.evictions++;
    auto& first = head(hash(slots[victim].key));
    uint32_t at = first.load(std::memory_order_relaxed);
    if (at == victim + 1) {
      first.store(slots[victim].next, std::memory_order_relaxed);
      return victim;
    }
    while (slots[at - 1].next != victim + 1) at = slots[at - 1].next;
    slots[at - 1].next = slots[victim].next;
    return victim;
  }

  const uint32_t each_;
  const uint32_t mask_;
  const bool threaded_;
  const uint64_t seed_ = random_seed();
  std::array<Segment, kSegments> segments_;
};

}  // namespace flowkeel::privacy
