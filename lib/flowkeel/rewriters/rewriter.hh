// The core of Click's rewriters. A mapping joins two flows, and matches on any input.
#pragma once

#include <flowkeel/functions/function.hh>
#include <flowkeel/functions/progress.hh>
#include <flowkeel/rewriters/edited_stream.hh>
#include <flowkeel/rewriters/mapper.hh>

namespace flowkeel {

class Rewriter;

// How many flows one or more rewriters may hold between them, and which gives way to a new one.
class FlowLimit {
 public:
  std::vector<Rewriter*> members;
  uint32_t allocated = kDefaultCapacity;  // each member's table holds this many
  bool configured = false;                // with no limit configured or set, nothing is evicted
  Value<uint32_t> lowered{UINT32_MAX};

  uint32_t capacity() const { return std::min(allocated, lowered.peek()); }
  uint64_t size() const;
  // Evicts up to kEvictedAtOnce flows, guaranteed or not. New flows push out the rest.
  void set_capacity(uint32_t capacity);
  [[nodiscard]] bool make_room();

 private:
  static constexpr unsigned kEvictedAtOnce = 1024;

  bool evict(bool guaranteed_too);
};

class Rewriter {
 public:
  enum class Kind : uint8_t {
    kIp,    // TCP and UDP
    kTcp,   // TCP alone
    kUdp,   // both, with TCP taken for UDP
    kPing,  // echo requests and replies
  };

  // What to do with a packet that matches no mapping. With neither, it is dropped.
  struct Input {
    Mapper* mapper = nullptr;
    std::optional<uint8_t> pass;
  };

  // With the table's own fields, it fills one cache line.
  struct alignas(16) Mapping {
    static constexpr uint8_t kEdited = 1;    // shifted left by the direction that has an EditedStream
    static constexpr uint8_t kCounting = 4;  // a UDP flow that is not streaming yet

    std::array<FlowKey, 2> keys;  // what a packet from the first sender matches, and what a reply matches
    std::array<uint8_t, 2> outputs{};
    TcpProgress progress;
    uint8_t special = 0;               // why its packets leave the fast path
    std::array<uint8_t, 2> packets{};  // in each direction, while kCounting
    uint16_t input = 0;

    FlowKey key(unsigned which) const { return keys[which]; }
    // What packets that match keys[which] become.
    FlowKey to(unsigned which) const { return keys[1 - which].reversed(); }
    void describe(auto& field) {
      field("keys", keys);
      field("outputs", outputs);
      field("progress", progress);
      field("special", special);
      field("packets", packets);
      field("input", input);
    }
  };
  using Entry = Table<Mapping, 2>::Entry;

  struct Guarantees {
    Millis tcp = 5000;
    Millis other = 5000;
  };

  Kind kind = Kind::kIp;
  std::vector<Input> inputs;
  Timeouts timeouts;
  std::optional<Millis> streaming_timeout;
  Guarantees guarantees;
  Sharding sharding;
  FlowLimit* limit = nullptr;
  Table<Mapping, 2> mappings;
  Table<EditedStream> streams;  // allocated only if a helper edits this rewriter's connections

  explicit Rewriter(uint64_t seed = random_seed()) : dice_(seed) {}

  void process(unsigned input, std::span<Work> batch);

  // For helpers.

  // What `flow` becomes. If it has no mapping, it gets one as if a packet of it had come to `input`.
  std::optional<FlowKey> expect(unsigned input, const FlowKey& flow);
  // Translates an ICMP error that quotes a packet as this rewriter emitted it. False if it has no such mapping.
  bool rewrite_error(uint8_t* header, const Flow& flow);
  // From now on, sequence numbers follow `stream`. False if there is no room for it.
  bool save(const EditedStream& stream);

  // For handlers.

  std::optional<FlowKey> peek(const FlowKey& flow) const;
  // Two lines for each mapping of `protocol`.
  std::string describe(uint8_t protocol);
  // Flows refused for want of a port or of room. Soft.
  uint64_t failures() const { return failures_; }

 private:
  friend class FlowLimit;

  struct Victim {
    uint32_t slot;
    int64_t time_left;
  };

  template <Kind K>
  void process_as(unsigned input, std::span<Work> batch);
  template <Kind K>
  Drop decide(unsigned input, Work& work);
  Drop create(unsigned input, const FlowKey& flow, Entry& created);
  void adopt_streams(Mapping& mapping);
  void treat_specially(Entry entry, const Work& work);
  void count_datagram(Entry entry);
  void follow_stream(Entry entry, unsigned edited, const Work& work);
  std::optional<Victim> find_victim(bool guaranteed_too);
  void erase(Entry entry);
  Millis guarantee_of(const Mapping& mapping) const;
  Millis timeout_of(const Mapping& mapping) const;
  void update(Entry entry, const Mapping& next) { mappings.update(entry, next, timeout_of(next)); }

  Dice dice_;
  uint32_t scanned_ = 0;  // soft
  uint64_t failures_ = 0;
};

// Translates an ICMP error by the first of `rewriters` that knows the packet which it quotes.
Drop rewrite_error(std::span<Rewriter* const> rewriters, std::span<uint8_t> packet);

}  // namespace flowkeel
