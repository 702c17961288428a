// The NAT core. It keys mappings by 5-tuple or by the inside endpoint alone.
#pragma once

#include <flowkeel/functions/function.hh>
#include <flowkeel/functions/pattern.hh>
#include <flowkeel/functions/progress.hh>

namespace flowkeel {

class Translator {
 public:
  // Input 0 is the inside and 1 the outside, and a mapping matches only from the proper side.
  enum class Style : uint8_t {
    kEndpoint,  // one mapping for an inside endpoint, whomever it talks to (RFC 4787, REQ-1)
    kFlow,      // one mapping for a 5-tuple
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

  Style style = Style::kEndpoint;
  std::vector<Pattern> inputs;
  Timeouts timeouts;
  Sharding sharding;
  Table<Mapping, 2> mappings;

  explicit Translator(uint64_t seed = random_seed()) : dice_(seed) {}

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
  void track(Entry entry, const Flow& flow);

  Dice dice_;
};

}  // namespace flowkeel
