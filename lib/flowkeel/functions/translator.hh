// The NAT core. It keys mappings by 5-tuple or by the inside endpoint alone.
#pragma once

#include <flowkeel/functions/function.hh>
#include <flowkeel/functions/progress.hh>

namespace flowkeel {

// What to do with a packet that matches no mapping.
struct Pattern {
  enum class Action : uint8_t { kDrop, kPass, kMap };
  enum class PortChoice : uint8_t { kPreserve, kRandom, kSequential };

  Action action = Action::kDrop;
  // Whatever is absent stays as it is. A host always gets the same source address (RFC 4787, REQ-2).
  std::vector<Ipv4> sources;
  std::optional<PortRange> source_ports;
  PortChoice port_choice = PortChoice::kPreserve;
  std::optional<Ipv4> destination;
  std::optional<uint16_t> destination_port;
  uint8_t output = 0;
  uint8_t reply_output = 0;
};

class Translator {
 public:
  enum class Style : uint8_t {
    // Input 0 is the inside and 1 the outside, and a mapping matches only from the proper side.
    kEndpoint,  // one mapping for an inside endpoint, whomever it talks to (RFC 4787, REQ-1)
    kFlow,      // one mapping for a 5-tuple
    // As Click's IPRewriter: 5-tuples, matched on any input; TCP and UDP only.
    kRewriter,
  };

  struct Mapping {
    std::array<FlowKey, 2> keys;  // what a packet from the first sender matches, and what a reply matches
    // With endpoint keys, `progress` follows the connection to this peer. Once the endpoint has two
    // connections, the end of one says nothing of the other, and only the long timeout applies.
    Ipv4 peer;
    Be16 peer_port;
    bool shared = false;
    TcpProgress progress;
    std::array<uint8_t, 2> outputs{};

    FlowKey key(unsigned which) const { return keys[which]; }
    void describe(auto& field) {
      field("keys", keys);
      field("peer", peer.raw);
      field("peer_port", peer_port.raw);
      field("shared", shared);
      field("progress", progress);
      field("outputs", outputs);
    }
  };

  // So many ports are tried for a new mapping before it is refused.
  static constexpr uint32_t kPortTries = 1024;

  Style style = Style::kEndpoint;
  std::vector<Pattern> inputs;
  Timeouts timeouts;
  unsigned shards = 1;  // a new source port is always of the same shard as the old
  Table<Mapping, 2> mappings;

  explicit Translator(uint64_t seed = random_seed()) : seed_(seed) {}

  void process(unsigned input, std::span<Work> batch);

 private:
  using Entry = Table<Mapping, 2>::Entry;

  template <Style S>
  void process_as(unsigned input, std::span<Work> batch);
  template <Style S>
  Drop decide(unsigned input, Work& work);
  template <Style S>
  void translate(Entry entry, Work& work);
  Drop create(unsigned input, const Flow& flow, Entry& created);
  std::optional<FlowKey> choose_reply_key(unsigned input, const FlowKey& original);
  void track(Entry entry, const Flow& flow);
  uint64_t random() { return hash_key(draws_++, seed_); }

  uint64_t seed_;
  uint64_t draws_ = 0;
  std::vector<uint32_t> next_port_;  // for each input; soft
};

}  // namespace flowkeel
