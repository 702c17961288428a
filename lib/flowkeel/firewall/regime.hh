// Everything about a firewall that a reload replaces: its compiled policy and settings, and their counters.
#pragma once

#include <flowkeel/functions/progress.hh>
#include <flowkeel/policy/program.hh>

#include <memory>
#include <mutex>

namespace flowkeel::firewall {

struct Settings {
  Timeouts timeouts;
  Millis unanswered = 30'000;
  bool strict = true;
  uint32_t reject_rate = 1000;      // answers a second
  std::array<uint16_t, 2> vlans{};  // of the packets in each direction, if they come with no tags
};

// A token bucket that threads share, in the form of ITU-T I.371's virtual scheduling.
class Allowance {
 public:
  void set(const policy::Limit& limit);
  bool take(int64_t nanoseconds);

 private:
  int64_t interval_ = 0;
  int64_t tolerance_ = 0;
  std::atomic<int64_t> due_ = 0;
};

// One thread adds, and any may read.
struct Tally {
  std::atomic<uint64_t> packets = 0;
  std::atomic<uint64_t> bytes = 0;

  void add(uint64_t more_packets, uint64_t more_bytes) {
    packets.store(packets.load(std::memory_order_relaxed) + more_packets, std::memory_order_relaxed);
    bytes.store(bytes.load(std::memory_order_relaxed) + more_bytes, std::memory_order_relaxed);
  }
  void add(const Tally& other) { add(other.packets, other.bytes); }
};

class Regime {
 public:
  static constexpr uint32_t kPage = 10'000;

  // Rules that `before` has too, in the same chain, go on from its counts. It may be in use meanwhile.
  Regime(const policy::Policy& policy, const Settings& settings, size_t shards, const Regime* before);

  // One for each of the program's steps.
  Tally* tallies(size_t shard) { return (*tallies_)[shard].data(); }
  // JSON.
  std::string summary() const;
  // JSON, for kPage rules from number `first`.
  std::string counters(uint32_t first) const;
  // Packets and bytes.
  std::pair<uint64_t, uint64_t> total(uint32_t step) const;

  const policy::Program program;
  const Settings settings;
  std::vector<Allowance> limits;
  Allowance rejections;
  double load_seconds = 0;

 private:
  using Tallies = std::vector<std::vector<Tally>>;  // for each shard
  static constexpr uint32_t kNoStep = ~0U;

  void describe(const policy::Policy& policy);
  void inherit(const Regime& before);
  void add_inherited(uint32_t step, Tally& sum) const;

  std::string summary_;
  std::string labels_;  // the start of each step's JSON
  std::vector<size_t> label_starts_;
  std::vector<uint64_t> identities_;

  // Shards add to the former regime's tallies until they see this one, so those are read and not copied.
  std::shared_ptr<Tallies> tallies_;
  std::shared_ptr<const Tallies> former_tallies_;
  std::vector<uint32_t> former_steps_;
  std::vector<Tally> older_;
};

// The regime in force. Each shard takes up a new one between two batches.
class CurrentRegime {
 public:
  void install(std::shared_ptr<Regime> regime) {
    std::scoped_lock lock(mutex_);
    regime_.swap(regime);
    current_.store(regime_.get(), std::memory_order_release);
  }
  std::shared_ptr<Regime> regime() const {
    std::scoped_lock lock(mutex_);
    return regime_;
  }
  bool is(const Regime* regime) const { return current_.load(std::memory_order_acquire) == regime; }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<Regime> regime_;
  std::atomic<const Regime*> current_ = nullptr;
};

}  // namespace flowkeel::firewall
