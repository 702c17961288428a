// FastClick's batch: a null-terminated list of packets, never empty, whose first packet holds the tail and
// the count. A PacketBatch* is that first packet's address.
#pragma once
#include <click/packet.hh>

class PacketBatch {
 public:
  PacketBatch() = delete;

  static PacketBatch* start_head(Packet* head) { return reinterpret_cast<PacketBatch*>(head); }
  static PacketBatch* make_from_simple_list(Packet* head, Packet* tail, unsigned count) {
    return start_head(head)->make_tail(tail, count);
  }
  static PacketBatch* make_from_packet(Packet* packet) {
    return packet ? make_from_simple_list(packet, packet, 1) : nullptr;
  }
  /// Ends the list at `last`.
  PacketBatch* make_tail(Packet* last, unsigned count) {
    if (!last) last = first();
    last->set_next(nullptr);
    set_tail(last);
    set_count(count);
    return this;
  }

  Packet* first() { return reinterpret_cast<Packet*>(this); }
  Packet* tail() { return first()->_prev; }
  unsigned count() { return first()->_batch_count; }
  void set_tail(Packet* packet) { first()->_prev = packet; }
  void set_count(unsigned count) { first()->_batch_count = count; }

  void append_packet(Packet* packet) {
    tail()->set_next(packet);
    make_tail(packet, count() + 1);
  }
  void append_batch(PacketBatch* other) {
    tail()->set_next(other->first());
    make_tail(other->tail(), count() + other->count());
  }
  /// Keeps the first `keep` packets, at least one, and returns the others, or null.
  PacketBatch* split(int keep);
  /// Null if memory is short.
  PacketBatch* clone_batch();
  void kill();
  void fast_kill() { kill(); }
};

namespace flowkeel::driver {

/// Collects packets into a batch.
class BatchBuilder {
 public:
  void append(Packet* packet) {
    (_tail ? _tail->next() : _head) = packet;
    _tail = packet;
    ++_count;
  }
  unsigned count() const { return _count; }
  /// Null if nothing was appended. Leaves the builder empty.
  PacketBatch* finish() {
    PacketBatch* batch = _tail ? PacketBatch::make_from_simple_list(_head, _tail, _count) : nullptr;
    *this = {};
    return batch;
  }

 private:
  Packet* _head = nullptr;
  Packet* _tail = nullptr;
  unsigned _count = 0;
};

/// The batch of what `action` returns for each packet. It returns null for a packet that it has disposed of.
template <typename Action>
inline PacketBatch* map_batch(PacketBatch* batch, Action&& action) {
  BatchBuilder result;
  for (Packet *packet = batch->first(), *next; packet; packet = next) {
    next = packet->next();
    if (Packet* kept = action(packet)) result.append(kept);
  }
  return result.finish();
}

}  // namespace flowkeel::driver

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names that the macros declare.
#define FOR_EACH_PACKET(batch, p) for (Packet* p = (batch)->first(); p; p = p->next())
/// The body may free or relink `p`.
#define FOR_EACH_PACKET_SAFE(batch, p) \
  for (Packet* p = (batch)->first(), *p##_after = nullptr; p && (p##_after = p->next(), true); p = p##_after)
// NOLINTEND(bugprone-macro-parentheses)

#define EXECUTE_FOR_EACH_PACKET(action, batch) \
  (batch) = ::flowkeel::driver::map_batch(batch, [&](Packet* each_) -> Packet* { return action(each_); });
#define EXECUTE_FOR_EACH_PACKET_DROPPABLE(action, batch, on_drop)     \
  (batch) = ::flowkeel::driver::map_batch(batch, [&](Packet* each_) { \
    Packet* kept_ = action(each_);                                    \
    if (!kept_) on_drop(each_);                                       \
    return kept_;                                                     \
  });
