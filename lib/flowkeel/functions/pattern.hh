// How a new flow gets its addresses and ports, in a rewriter.
#pragma once

#include <flowkeel/functions/port_search.hh>
#include <flowkeel/net/sharding.hh>
#include <flowkeel/state/journal.hh>

namespace flowkeel {

// Random numbers that a replay repeats.
class Dice {
 public:
  explicit Dice(uint64_t seed) : seed_(seed) {}
  uint64_t roll() { return observed(hash_key(rolls_++, seed_)); }

 private:
  uint64_t seed_;
  uint64_t rolls_ = 0;
};

// What to do with a packet that matches no mapping.
struct Pattern {
  enum class PortChoice : uint8_t { kPreserve, kRandom, kSequential };

  // Whatever is absent stays as it is. A host always gets the same source address (RFC 4787, REQ-2).
  std::vector<Ipv4> sources;
  std::optional<PortRange> source_ports;
  PortChoice port_choice = PortChoice::kPreserve;
  std::optional<Ipv4> destination;
  std::optional<uint16_t> destination_port;

  // What `flow` becomes: the first candidate that is_free() accepts. A search of the ports begins start() places
  // into their range. It keeps to the flow's shard, and passes over service ports.
  template <class Start, class IsFree>
  std::optional<FlowKey> apply(const FlowKey& flow, const Sharding& sharding, Start start,
                               IsFree is_free) const;
};

template <class Start, class IsFree>
std::optional<FlowKey> Pattern::apply(const FlowKey& flow, const Sharding& sharding, Start start,
                                      IsFree is_free) const {
  Ipv4 source = flow.source();
  if (!sources.empty()) source = sources[hash_key(source.raw, 0) % sources.size()];
  Ipv4 peer = destination.value_or(flow.destination());
  Be16 peer_port = destination_port ? Be16::of(*destination_port) : flow.destination_port();

  FlowKey to;
  unsigned shard = sharding.of_flow(flow);
  auto takes = [&](uint16_t port) {
    to = FlowKey::of(source, Be16::of(port), peer, peer_port, flow.protocol());
    return sharding.may_hand_out(Be16::of(port), shard) && is_free(to);
  };

  uint16_t own = flow.source_port().value();
  PortRange range = source_ports.value_or(PortRange{own, own});
  if (port_choice == PortChoice::kPreserve && range.contains(own) && takes(own)) return to;

  bool sequential = port_choice == PortChoice::kSequential;
  if (search_ports(range, kPortTries * sharding.count(), start(), sequential, takes)) return to;
  return std::nullopt;
}

}  // namespace flowkeel
