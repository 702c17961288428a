// The master: it runs the functions, and logs enough for a backup to do the same again. This class takes the steps
// that all its shards must take together, so none may run during a call to it, unless the call says otherwise.
#pragma once

#include <flowkeel/rollback/master_shard.hh>

namespace flowkeel::rollback {

class Master {
 public:
  enum class Phase : uint8_t { kNone, kRestoring, kReplaying, kFinishing, kServing };
  enum class Origin : uint8_t { kUnknown, kEmpty, kSnapshot };

  struct Recovery {
    Origin origin = Origin::kUnknown;
    Micros restore = 0;
    Micros replay = 0;
  };

  Master(const Tuning& tuning, std::span<const Post> posts);

  // Fill these before the first layout.
  Partition& shared_state() { return shared_; }
  void add_input(const std::string& name, Input& input);
  // Has transactions take turns, under the lock that it returns.
  std::recursive_mutex& take_turns();

  // A Pairing of zeros ends the role. A replay that is halfway through a transaction ends that first.
  void pair(Pairing pairing, Micros snapshot_interval);
  // Returns when to call it again, if no shard asks sooner.
  Micros coordinate(Micros now);

  MasterShard& shard(size_t number) { return shards_[number]; }
  const MasterShard& shard(size_t number) const { return shards_[number]; }
  // While only shard 0 is stopped. False, with nothing run, unless it is serving and the logger keeps up.
  bool perform(Input& input, Bytes argument, Micros now);

  // These three may be called at any time.
  Phase phase() const { return phase_.load(std::memory_order_acquire); }
  bool recovering() const { return phase() != Phase::kNone && phase() != Phase::kServing; }
  // Whether the logger has what it needs for input to run.
  bool live() const { return phase() == Phase::kServing && stored_ >= needed_; }

  Pairing pairing() const { return pairing_; }
  // Whether it has taken up what pair() last gave it.
  bool settled() const { return pairing_ == wanted_; }
  bool takes_turns() const { return takes_turns_; }
  uint64_t snapshots() const { return stored_; }
  const Recovery& recovery() const { return recovery_; }

 private:
  friend class MasterShard;

  static constexpr Micros kReplayPoll = 500;

  void take_up_pairing(Micros now);
  void recover(Micros now);
  void serve(Micros now);
  Micros snapshot(Micros now);
  bool snapshot_is_late(Micros now) const { return urgent_ || now >= begun_at_ + interval_ * 3 / 4; }
  void cut();
  // False if it had been demanded already.
  bool demand_snapshot() { return needed_.exchange(cuts_ + 1) != cuts_ + 1; }
  uint64_t schema() const;
  std::unique_lock<std::recursive_mutex> turn();
  Millis time(Micros now) const {
    return time_base_ + (std::max(now, serving_since_) - serving_since_) / 1000;
  }

  const Tuning& tuning_;
  Partition shared_;
  Snapshotter shared_snapshots_;
  std::vector<Input*> inputs_;
  uint64_t inputs_hash_ = 0;
  bool takes_turns_ = false;
  std::recursive_mutex turn_mutex_;
  Order turn_order_;
  std::vector<Journal*> journals_;
  std::deque<MasterShard> shards_;

  Pairing wanted_;
  Pairing pairing_;
  std::atomic<Phase> phase_ = Phase::kNone;
  Micros phase_since_ = 0;
  Recovery recovery_;
  Millis time_base_ = 0;
  Micros serving_since_ = 0;

  // Snapshots are numbered from 1 in each pairing.
  Micros interval_ = 0;
  Micros begun_at_ = 0;
  bool writing_ = false;
  bool urgent_ = false;
  uint64_t cuts_ = 0;
  std::atomic<uint64_t> stored_ = 0;
  std::atomic<uint64_t> needed_ = 0;
  bool paused_ = true;  // since the state was last resumed, perform() may have refused
};

}  // namespace flowkeel::rollback
