// Health checks, as a state machine: time and replies in, probes and verdicts out. It also holds the plan in force.
//
// All the shards share one, and all of it is soft. It gives a verdict only on a run of results that it has seen
// itself. Until then the verdict in the replicated ledger stands, which is what a promoted node needs.
#pragma once

#include <flowkeel/balancer/plan.hh>
#include <flowkeel/edge/datagrams.hh>

#include <mutex>

namespace flowkeel::balancer {

class Prober {
 public:
  // Above the ports that Linux gives its own connections.
  static constexpr PortRange kPorts{61000, 65535};
  // The caller ticks this often, and gets at most so many probes.
  static constexpr Millis kTick = 10;
  static constexpr size_t kProbesPerTick = 32;

  enum class Verdict : uint8_t { kUnknown, kUp, kDown };
  enum class Result : uint8_t { kNone, kOk, kTimeout, kRefused, kUnreachable };

  // Whether a probe of this key, and its reply, would be run by the first shard. Under rollback a probe crosses the
  // other functions there, whatever its ports.
  using FirstShard = std::function<bool(const FlowKey6&)>;

  explicit Prober(FirstShard first_shard, uint64_t seed = random_seed())
      : first_shard_(std::move(first_shard)), seed_(seed) {}

  // Members whose check is as before keep what is known of them.
  void set_plan(std::shared_ptr<const Plan> plan);
  std::shared_ptr<const Plan> plan() const;
  // Rises whenever the plan or a verdict changes.
  uint64_t version() const { return version_.load(std::memory_order_acquire); }

  std::vector<edge::Datagram> tick(Millis now);
  // For a node that does not serve: what it saw earlier is out of date.
  void forget();
  // True if the packet answers a probe. `key` is its flow's, and `transport` starts at that header.
  bool take_reply(const FlowKey6& key, Flow::Kind kind, Bytes transport);

  // A member with no check, or that the plan lacks, is up.
  Verdict verdict(const MemberKey& member) const;
  std::vector<MemberKey> down() const;
  Result last_result(const MemberKey& member) const;

 private:
  struct Target {
    MemberKey member;
    const Check* check = nullptr;
    Verdict verdict = Verdict::kUnknown;
    Result last = Result::kNone;
    unsigned run = 0;  // of passes, or of failures, that `last` ends
    // Of the last probe:
    std::optional<Millis> sent{};
    bool waiting = false;
    FlowKey6 reply{};
    uint32_t nonce = 0;
  };

  edge::Datagram probe(Target& target, Millis now);
  FlowKey6 free_key(const Target& target);
  void note(Target& target, Result result);

  FirstShard first_shard_;
  uint64_t seed_;
  std::atomic<uint64_t> version_ = 0;

  mutable std::mutex mutex_;  // guards the rest
  std::shared_ptr<const Plan> plan_;
  std::vector<Target> targets_;
  std::unordered_map<MemberKey, size_t, PlainHash> by_member_;
  std::unordered_map<FlowKey6, size_t, PlainHash> by_reply_;
  std::optional<Millis> ticked_;
  size_t next_ = 0;  // the target that is asked first, so that none starves
  uint64_t ports_tried_ = 0;
};

const char* name(Prober::Result result);

}  // namespace flowkeel::balancer
