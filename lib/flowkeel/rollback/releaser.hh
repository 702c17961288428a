// Output commit for one shard: it lets a transaction's packets leave once, in order, and only when a replay would
// make them again.
#pragma once

#include <flowkeel/net/sharding.hh>
#include <flowkeel/rollback/entries.hh>
#include <flowkeel/rollback/stream.hh>

#include <functional>

namespace flowkeel::rollback {

// What each shard of the logger has received, for the others to read. No two write to one line.
struct alignas(64) Arrival {
  std::atomic<uint64_t> steps = 0;
  std::atomic<uint64_t> cut = 0;
  std::atomic<uint64_t> awaited_cut = 0;  // by a transaction that has no record
  std::atomic<bool> waits = false;        // wake it when another shard has more steps
};

// Is shown a packet that is not sent on. May be empty.
using Witness = std::function<void(Bytes packet)>;

class Releaser {
 public:
  struct Counters {
    uint64_t released = 0;
    uint64_t duplicates = 0;
    uint64_t diverged = 0;
  };

  // A transaction, by its place in the output stream.
  struct Held {
    uint64_t number;
    Position packets;  // up to `closing`
    Position closing;  // its kCommit or kUnrecorded entry
  };

  Releaser(const Tuning& tuning, std::span<const Arrival> arrivals, chain::Host& host, DropCounters& drops,
           const Witness& duplicates)
      : tuning_(tuning), arrivals_(arrivals), host_(host), drops_(drops), duplicates_(duplicates) {}

  void hold(const Held& transaction) { held_.push_back(transaction); }
  // Null if nothing waits.
  const Held* first() const { return held_.empty() ? nullptr : &held_.front(); }
  // A snapshot that is here whole has the transactions up to `saved`, so those need no replay.
  void release(const Receiver& output, uint64_t saved);
  // A snapshot after `transaction` is stored, and all before it are released.
  void forget_up_to(uint64_t transaction, bool first_of_pairing);
  // For a new master, which makes them again.
  void discard_held() { held_.clear(); }

  const Counters& counters() const { return counters_; }

 private:
  bool has_pals(Bytes commit) const;
  void let_out(Bytes packets);
  void suppress(uint64_t number, Bytes packets);

  const Tuning& tuning_;
  std::span<const Arrival> arrivals_;
  chain::Host& host_;
  DropCounters& drops_;
  const Witness& duplicates_;

  std::deque<Held> held_;
  uint64_t watermark_ = 0;        // the last transaction released
  std::deque<uint64_t> digests_;  // of the packets of each transaction up to it, since the snapshot
  std::array<std::vector<chain::Packet>, 2> leaving_;
  Counters counters_;
};

}  // namespace flowkeel::rollback
