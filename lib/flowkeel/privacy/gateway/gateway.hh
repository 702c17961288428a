// What the threads of a gateway share, and what its two halves have in common.
#pragma once

#include <flowkeel/edge/reassembler.hh>
#include <flowkeel/privacy/gateway/pin.hh>
#include <flowkeel/privacy/gateway/shared_table.hh>

namespace flowkeel::privacy {

struct Time {
  uint32_t seconds;                 // Unix time
  edge::Reassembler::Clock steady;  // for fragments
};

// A packet in a batch. It is changed in place.
struct Parcel {
  std::span<uint8_t> bytes;  // from the IP header; afterwards empty if it is not to go on
  Direction direction;       // where it comes from, and afterwards where it goes
};

// A packet that was made because of one in the batch.
struct Offspring {
  size_t cause;
  Direction direction;
  bool is_answer;  // in clear, for the cause's sender
  edge::Datagram bytes;
};

// Fragments that wait for the rest of their datagram, which any thread may bring.
class Fragments {
 public:
  std::optional<edge::Reassembler::Whole> add(Bytes fragment, Direction direction, Time time);
  void expire(edge::Reassembler::Clock now);
  DropCounters drops() const;

 private:
  mutable std::mutex mutex_;
  DropCounters drops_;
  edge::Reassembler reassembler_{drops_};
};

// An IPv6 endpoint does not fit in its name, so the names that the provider's NAT may restore are remembered.
struct Alias {
  Endpoint endpoint;
  uint32_t until = 0;

  static FlowKey6 key_of(const Endpoint& name) { return {{name.address, {}}, name.port.raw}; }
  uint32_t expiry() const { return until; }
};

class Gateway {
 public:
  struct Current {
    std::shared_ptr<const Setup> setup;
    uint32_t generation = 0;
  };

  Gateway(std::shared_ptr<const Setup> setup, bool threaded, uint32_t now);

  // Throws Error if it cannot follow the present one.
  void install(std::shared_ptr<const Setup> setup);
  Current current() const;
  uint32_t generation() const { return generation_.load(std::memory_order_relaxed); }
  size_t memory() const {
    return current().setup->memory() + pins.memory() + (aliases ? aliases->memory() : 0);
  }

  const bool threaded;
  const bool capture;
  const uint32_t started;
  SharedTable<Pin> pins;
  const std::unique_ptr<SharedTable<Alias>> aliases;  // in mode `endpoint`
  Ledger ledger;
  Fragments clear_fragments;
  Fragments sealed_fragments;

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const Setup> setup_;
  std::atomic<uint32_t> generation_ = 1;
};

// One thread's Encryptor or Decryptor.
class Half {
 public:
  static constexpr size_t kMostParcels = 32;

  explicit Half(Gateway& gateway) : gateway_(gateway), current_(gateway.current()), namer_(setup().keys) {}

  std::vector<Offspring> offspring;  // of the last batch, in order
  DropCounters drops;

 protected:
  // True if there is a new setup.
  bool begin(Time time);
  const Setup& setup() const { return *current_.setup; }
  const Settings& settings() const { return setup().settings; }
  Sighting sighting(const Clear& clear, const FlowKey6& key, Direction direction) const {
    return {setup(), current_.generation, time_.seconds, clear, key, direction};
  }
  // Counts it, unless the reason is kNone.
  void consume(Parcel& parcel, Drop reason) {
    if (reason != Drop::kNone) drops.count(reason);
    parcel.bytes = {};
  }
  // In fragments if it has more than `mtu` bytes.
  void beget(size_t cause, Direction direction, edge::Datagram datagram, size_t mtu);
  // `direction` is the cause's.
  void answer(size_t cause, Direction direction, edge::Datagram datagram);

  Gateway& gateway_;
  Gateway::Current current_;
  Namer namer_;
  Time time_{};

 private:
  uint32_t answers_ = 0;  // in this second
};

}  // namespace flowkeel::privacy
