// What elements commonly do to batches: count them, and share them among their outputs.
#pragma once
#include <click/element.hh>

namespace flowkeel::driver {

/// Adds to a count that several threads may share, and returns its former value.
inline uint64_t count_up(uint64_t& count, uint64_t more = 1) {
  return __atomic_fetch_add(&count, more, __ATOMIC_RELAXED);
}

inline uint64_t bytes_in(PacketBatch* batch) {
  uint64_t bytes = 0;
  FOR_EACH_PACKET (batch, packet) bytes += packet->length();
  return bytes;
}

/// Puts bytes back at the front of a packet. Those beyond its headroom are zero, not whatever the memory held.
inline Packet* unstrip(Packet* packet, uint32_t count) {
  const uint32_t room = packet->headroom();
  if (likely(count <= room)) return packet->nonunique_push(count);
  WritablePacket* moved = packet->push(count);
  if (moved) memset(moved->data(), 0, count - room);
  return moved;
}

/// Collects packets by output and pushes them when it ends. Each output's packets keep their order, and those
/// for an output that does not exist are freed. Only with more than eight outputs may it push some sooner.
class Sorter {
 public:
  explicit Sorter(const Element* element) : _element(element) {}
  Sorter(const Sorter&) = delete;
  ~Sorter() {
    for (Bin& bin : _bins) empty(bin);
  }

  void add(int port, Packet* packet) {
    // Outputs share bins by their low bits; one that finds another's packets there sends them on first.
    Bin& bin = _bins[unsigned(port) % std::size(_bins)];
    if (bin.port != port) empty(bin);
    bin.port = port;
    bin.packets.append(packet);
  }

 private:
  struct Bin {
    int port = -1;
    BatchBuilder packets;
  };

  void empty(Bin& bin) {
    if (PacketBatch* batch = bin.packets.finish()) _element->checked_output_push_batch(bin.port, batch);
  }

  const Element* _element;
  Bin _bins[8];
};

/// The packets that an element turns away, to output 1.
class Rejects : public BatchBuilder {
 public:
  /// Returns null, for `return rejects.take(packet)`.
  Packet* take(Packet* packet) { return append(packet), nullptr; }
};

/// Like map_batch(), with `action(packet, rejects)`. The rejects leave by output 1 if there is one.
template <typename Action>
PacketBatch* screen_batch(const Element* element, PacketBatch* batch, Action&& action) {
  Rejects rejects;
  PacketBatch* kept = map_batch(batch, [&](Packet* packet) -> Packet* { return action(packet, rejects); });
  if (PacketBatch* rejected = rejects.finish()) element->checked_output_push_batch(1, rejected);
  return kept;
}

/// The base of elements that pass packets from input 0 to output 0, and may turn some away to output 1.
/// `Self` has `Packet* screen(Packet*, Rejects&)`.
template <typename Self>
class Screen : public Element {
 public:
  const char* port_count() const override { return PORTS_1_1X2; }
  const char* processing() const override { return PROCESSING_A_AH; }
  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    return screen_batch(this, batch, [this](Packet* packet, Rejects& rejects) {
      return static_cast<Self*>(this)->screen(packet, rejects);
    });
  }
};

}  // namespace flowkeel::driver
