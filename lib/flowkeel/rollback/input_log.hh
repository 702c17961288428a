// One shard's input since the last stored snapshot.
#pragma once

#include <flowkeel/rollback/entries.hh>

namespace flowkeel::rollback {

class InputLog {
 public:
  explicit InputLog(const Tuning& tuning) : tuning_(tuning), allowance_(tuning.queue_limit) {}

  const Spool& spool() const { return spool_; }
  uint64_t logged() const { return logged_; }
  uint64_t quarantined() const { return quarantined_; }

  // `others` is how much of the log limit is taken by records.
  Drop add(Side side, Bytes packet, size_t others);
  // The master has run everything before `position`.
  void ran(Position position);
  // Call often. While the master makes no progress, input is kept for its successor up to the log limit.
  void watch(bool serving, Micros now);
  void drop_before(Position position) { spool_.drop_before(position); }

  // The master has said that it is about to run the one packet at `position`.
  void announced(Position position) { announced_ = position; }
  // For a new master, when the last may have had everything before `sent`. If the last one ended while it ran a packet
  // that the one before it also had, that packet is never run again, and is returned.
  Bytes change_master(Position sent);
  // The new master runs the packets before this one at a time, announcing each.
  Position suspect_until() const { return suspect_until_; }

 private:
  static constexpr Micros kStall = 2000;

  size_t backlog() const { return spool_.end() - ran_; }

  const Tuning& tuning_;
  Spool spool_;
  uint64_t logged_ = 0;
  uint64_t quarantined_ = 0;
  Position ran_ = 0;
  size_t allowance_;
  bool advanced_ = false;
  Micros advanced_at_ = 0;
  std::optional<Position> announced_;
  Position suspect_until_ = 0;
};

}  // namespace flowkeel::rollback
