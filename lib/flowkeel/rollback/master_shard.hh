// One shard of the master: one sequence of transactions, each a batch of packets or some other input.
#pragma once

#include <flowkeel/rollback/fiber.hh>
#include <flowkeel/rollback/snapshotter.hh>
#include <flowkeel/rollback/stream.hh>
#include <flowkeel/state/declaration.hh>

namespace flowkeel::rollback {

class Master;

class MasterShard final : private Journal::Waiter {
 public:
  enum class Fault : uint8_t { kNone, kSchema, kBadSnapshot };

  struct Replayed {
    uint64_t transactions = 0;
    uint64_t inputs = 0;
    uint64_t diverged = 0;
  };

  MasterShard(Master& master, uint8_t number, Post post);

  // Fill it with the shard's objects before the first layout.
  Partition& state() { return state_; }
  // Whether this thread is in one of the shard's transactions.
  bool running() const { return current_journal == &journal_; }
  // Then takes a packet that has left the functions.
  void output(Side side, Bytes packet);

  void on_offer(const Offer& offer);
  void on_chunk(const Chunk& chunk, Bytes bytes);
  void on_credit(const Credit& credit);
  // `logger` is null if the role has been taken away. `pulse` asks it to repeat whatever may have been lost.
  void work(chain::Link* logger, bool pulse, Micros now);
  // Whether work() should be called again before any frame is read.
  bool unfinished() const { return unfinished_; }

  // Bytes of output that the logger has not acknowledged.
  size_t unsent() const { return out_.size(); }
  Fault fault() const { return fault_; }
  // How much of the snapshot and the records has come.
  size_t recovery_bytes() const;
  const Replayed& replayed() const { return replayed_; }

 private:
  friend class Master;

  Receiver& receiver(StreamId stream) { return receivers_[index(stream)]; }
  const Receiver& receiver(StreamId stream) const { return receivers_[index(stream)]; }
  void pair(bool keeps_state);
  void talk(chain::Link& logger, bool pulse);
  bool has_room() const;

  // Running transactions.
  void serve();
  void run_input(bool pulse, Micros now);
  void run_batch(Micros now);
  bool may_run();
  bool strayed();
  bool perform(uint32_t input, Bytes argument, Micros now);
  // Makes packets of the next entries that are from one side, up to `most` of them and no further than `end`.
  Record::Cause gather(size_t most, Position end);
  void execute(const Record& record, Bytes argument);
  void commit(Record record, Bytes argument);

  // Snapshots.
  size_t piece() const;
  void write_snapshot(size_t batch_bytes, Micros now);
  void cut(Cut cut);

  // Recovery.
  size_t offered(StreamId stream) const { return offer_->to[index(stream)] - offer_->from[index(stream)]; }
  bool has_all(StreamId stream) const { return receiver(stream).begin() == offer_->to[index(stream)]; }
  void restore();
  bool restored() const;
  void start_replay();
  void advance_replay();
  size_t size_of_next_record() const;
  std::optional<Record> next_record() const;
  void replay_one(const Record& record);
  void yield() override;
  bool replay_stopped() const;
  bool replay_ended() const { return !replay_ || replay_->done(); }

  Master& master_;
  const Tuning& tuning_;
  uint8_t number_;
  Post post_;
  Partition state_;
  Journal journal_;
  Snapshotter snapshots_;

  std::array<Receiver, kStreamsToMaster> receivers_;
  bool listens_ = false;
  Spool out_;
  Sender sender_;
  uint64_t stored_ = 0;
  // Once the logger has the output up to `position`, the transactions up to `ticket` are safe.
  struct Checkpoint {
    Position position;
    uint32_t ticket;
  };
  std::optional<Checkpoint> checkpoint_;

  uint64_t transaction_ = 0;
  std::vector<chain::Packet> batch_;
  Position suspect_until_ = 0;
  bool announced_ = false;
  Position input_at_cut_ = 0;
  size_t recorded_since_cut_ = 0;
  bool log_is_long_ = false;  // enough to end the snapshot interval early
  bool unfinished_ = false;

  std::optional<Offer> offer_;
  Fault fault_ = Fault::kNone;
  std::optional<Fiber> replay_;
  bool in_transaction_ = false;
  std::vector<uint8_t> record_;  // the one being replayed
  Replayed replayed_;
};

}  // namespace flowkeel::rollback
