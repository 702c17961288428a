// The one writer of a shard's log: it sends the log to the group's members, copies the state to new ones,
// holds their leases, and says how much is committed.
#pragma once

#include <flowkeel/chain/peers.hh>
#include <flowkeel/chain/recorder.hh>

namespace flowkeel::chain {

class Head {
 public:
  // A member as the head sees it. It goes from copying, to counted, to synced.
  struct Follower {
    Link* link = nullptr;
    Incarnation incarnation = 0;
    Epoch since = 0;

    bool answered = false;  // no log is sent until it has said where it stands
    bool counted = false;   // nothing commits without its ack, and nothing is emitted without its lease
    bool synced = false;    // it has all that was ever emitted
    bool reported = false;  // it is synced in every shard, so it may be promoted, and that has been said
    bool needs_copy = false;
    Fault fault = Fault::kNone;

    CopyStart copy;
    Position copy_end = 0;  // 0 until the whole copy is in the log
    Position synced_at = 0;
    Recorder::CopyCursor cursor;

    Position received = 0;
    Position complete = 0;
    Position sent = 0;
    Position last_beyond = 0;
    Position received_at_beat = 0;
    Position sent_at_beat = 0;
    bool timed_out = false;
    Micros behind_since = 0;
    Micros lease_until = 0;
  };

  // Takes over `copy` as it stands. All of its log has been applied.
  Head(Copy& copy, Stream stream, const Tuning& tuning, Micros now);

  // These three are called for all of a function's shards together, with none of them running.
  // Links that were in use may already be gone.
  void set_members(const std::vector<Layout::Member>& members, uint32_t min_replicas, const Peers& peers,
                   Micros now);
  void start_copy(size_t follower, uint64_t attempt, Micros now);
  void start_audit(uint32_t id);
  // True the first time.
  bool mark_reported(size_t follower) { return !std::exchange(followers_[follower].reported, true); }

  // A transaction: begin(), the function runs, end(). The log must have room before a batch is run.
  bool has_room() const { return copy_.log.size() < tuning_.log_limit; }
  [[nodiscard]] Shared::Lock begin(Micros now) { return recorder_.begin(now); }
  // Returns what every packet of the transaction must wait for, besides its own stamp.
  Stamp end(Micros now);

  // After a batch, whose record starts at `before`. While full batches follow closely on each other, their records
  // wait to share a frame: one frame and its ack cost as much as a dozen packets.
  void pace(bool full, Position before, Micros now);
  // If so, send() must be called again soon.
  bool gathering() const { return gather_until_ != 0; }

  Stream stream() const { return stream_; }
  Position position() const { return copy_.log.end(); }
  Position committed() const { return committed_; }
  // What every packet waits for: the log as it was inherited, which other replicas may lack.
  Position inherited() const { return inherited_; }
  bool may_emit(Micros now) const { return now >= emit_from_ && now < emit_until_; }
  // The end of the lease, if there is one now; otherwise 0.
  Micros may_emit_until(Micros now) const { return may_emit(now) ? emit_until_ : 0; }
  // When there is next something to do besides beat().
  Micros deadline(Micros now) const;
  // The link to the only member that is waited for, if there is exactly one.
  Link* sole_replica() const { return sole_replica_; }
  const std::vector<Follower>& followers() const { return followers_; }

  // True if this ack made the member synced.
  bool on_ack(const Link& from, const Ack& ack, Micros now);
  // Each heartbeat. True if some member needs its copy started again.
  bool beat(Micros now);
  // Sends whatever the members lack and their windows allow, and goes on with copies and audits.
  void send(Micros now);

 private:
  void wrote(Micros now);
  void continue_copy(Follower& follower, Micros now);
  void continue_audit(Micros now);
  void hurry_probes(Micros now);
  void retransmit_on_gap(Follower& follower, const Ack& ack);
  void retransmit_on_timeout(Follower& follower);
  void probe(Follower& follower, Micros now);
  void recompute();

  Copy& copy_;
  Stream stream_;
  const Tuning& tuning_;
  uint64_t schema_;
  Recorder recorder_;
  Position inherited_;
  Position committed_;
  Position noted_;  // the end of the log when wrote() last ran
  Micros emit_from_;
  Micros emit_until_ = 0;
  Micros wrote_at_ = 0;
  Micros pressed_until_ = 0;  // a full batch before then follows closely on another
  Micros gather_until_ = 0;
  Position gather_from_ = 0;
  Micros next_chunk_at_ = 0;
  Micros next_audit_at_ = kNever;
  Micros next_probe_at_ = kNever;
  Micros probe_gap_ = 0;
  uint32_t min_replicas_ = 0;
  Link* sole_replica_ = nullptr;
  std::vector<Follower> followers_;
};

}  // namespace flowkeel::chain
