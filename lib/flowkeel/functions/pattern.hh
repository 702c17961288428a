// How a new flow gets its addresses and ports, in a NAT or a rewriter.
#pragma once

#include <flowkeel/net/hash.hh>
#include <flowkeel/net/sharding.hh>
#include <flowkeel/state/journal.hh>

#include <algorithm>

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
  enum class Action : uint8_t { kDrop, kMap };
  enum class PortChoice : uint8_t { kPreserve, kRandom, kSequential };

  // So many ports are tried for a new mapping before it is refused.
  static constexpr uint32_t kPortTries = 1024;

  Action action = Action::kDrop;
  // Whatever is absent stays as it is. A host always gets the same source address (RFC 4787, REQ-2).
  std::vector<Ipv4> sources;
  std::optional<PortRange> source_ports;
  PortChoice port_choice = PortChoice::kPreserve;
  std::optional<Ipv4> destination;
  std::optional<uint16_t> destination_port;
  uint8_t output = 0;
  uint8_t reply_output = 0;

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

  uint32_t tries = kPortTries * sharding.count();
  // Neighbouring ports are taken together, so in a large range most tries jump. A small one is searched whole.
  uint32_t walk = range.size() <= tries                    ? range.size()
                  : port_choice == PortChoice::kSequential ? tries / 2
                                                           : 0;
  uint64_t first = start();
  uint32_t offset = first % range.size();
  for (uint32_t tried = 0; tried < std::min(range.size(), tries); tried++) {
    if (takes(range.low + offset)) return to;
    offset = (tried < walk ? offset + 1 : hash_key(tried, first)) % range.size();
  }
  return std::nullopt;
}

}  // namespace flowkeel
