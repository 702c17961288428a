// The logger: it keeps input, PALs and snapshots where a master's death cannot reach them, and is the only node
// that sends packets out. Its shards run on their own, and read only each other's Arrival.
#pragma once

#include <flowkeel/rollback/archive.hh>
#include <flowkeel/rollback/input_log.hh>
#include <flowkeel/rollback/releaser.hh>

namespace flowkeel::rollback {

struct Witnesses {
  Witness duplicates;
  Witness quarantined;
};

class Logger;

class LoggerShard {
 public:
  LoggerShard(Logger& logger, uint8_t number, Post post);

  void take(Side side, Bytes packet);
  void on_chunk(const Chunk& chunk, Bytes bytes);
  void on_credit(const Credit& credit);
  // `pulse` asks it to repeat whatever may have been lost.
  void work(chain::Link& master, bool pulse, Micros now);

  const InputLog& input() const { return input_; }
  const Archive& archive() const { return archive_; }
  const Releaser::Counters& counters() const { return releaser_.counters(); }
  // How many snapshots of this pairing it has stored, and when the last.
  uint64_t snapshots() const { return snapshots_; }
  Micros stored_at() const { return stored_at_; }

 private:
  friend class Logger;

  void read_output();
  void read_entry(const Entry& entry);
  void release(Micros now);
  void pair(Pairing pairing, Micros now);
  const Spool& spool(size_t stream) const;

  Logger& logger_;
  uint8_t number_;
  Post post_;
  Arrival& arrival_;
  InputLog input_;
  Archive archive_;
  Releaser releaser_;

  Offer offer_;
  bool offered_ = false;
  std::array<Sender, kStreamsToMaster> senders_;
  Receiver output_;
  Position read_ = 0;     // in the output stream: all entries before this have been read
  Position packets_ = 0;  // and the packets from here on belong to a transaction that has not ended
  uint64_t snapshots_ = 0;
  Micros stored_at_ = 0;
};

class Logger {
 public:
  Logger(const Tuning& tuning, std::span<const Post> posts, const Witnesses& witnesses);

  // With no shard running. Releases what it can of the last master's output, and turns to the new one.
  void pair(Pairing pairing, Micros now);

  Pairing pairing() const { return pairing_; }
  LoggerShard& shard(size_t number) { return shards_[number]; }
  const LoggerShard& shard(size_t number) const { return shards_[number]; }
  bool synced() const;

 private:
  friend class LoggerShard;

  bool has_cut(uint64_t number) const;

  const Tuning& tuning_;
  const Witnesses& witnesses_;
  Pairing pairing_;
  std::vector<Arrival> arrivals_;
  std::deque<LoggerShard> shards_;
};

}  // namespace flowkeel::rollback
