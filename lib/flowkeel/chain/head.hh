// The one writer of a function's log: it sends the log to the group's members, copies the state to new ones,
// holds their leases, and says how much is committed.
#pragma once

#include <flowkeel/chain/log.hh>
#include <flowkeel/chain/peers.hh>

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
    bool synced = false;    // it has all that was ever emitted, so it may be promoted
    Fault fault = Fault::kNone;

    Position copy_from = 0;
    Position copy_end = 0;  // 0 until the whole copy is in the log
    Position synced_at = 0;
    Partition::CopyCursor cursor;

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

  // Call before any link in use is destroyed, or right after.
  void set_members(const std::vector<Layout::Member>& members, uint32_t min_replicas, const Peers& peers,
                   Micros now);

  // A transaction: begin(), the function runs, end(). The log must have room before a batch is run.
  bool has_room() const { return copy_.log.size() < tuning_.log_limit; }
  void begin(Micros now) {
    copy_.state.set_time(time_base_ + static_cast<Millis>((now - took_over_at_) / 1000));
  }
  void end(Micros now);

  Stream stream() const { return stream_; }
  Position position() const { return copy_.log.end(); }
  Position committed() const { return committed_; }
  // What every packet waits for: the log as it was inherited, which other replicas may lack.
  Position inherited() const { return inherited_; }
  bool may_emit(Micros now) const { return now >= emit_from_ && now < emit_until_; }
  // When there is next something to do besides beat().
  Micros deadline(Micros now) const;
  // The link to the only member that is waited for, if there is exactly one.
  Link* sole_replica() const { return sole_replica_; }
  const std::vector<Follower>& followers() const { return followers_; }

  // Returns the follower if this ack made it synced.
  const Follower* on_ack(const Link& from, const Ack& ack, Micros now);
  void start_audit(uint32_t id);
  // Each heartbeat.
  void beat(Micros now);
  // Sends whatever the members lack and their windows allow, and goes on with copies.
  void send(Micros now);

 private:
  void write_record(Micros now);
  void append(size_t size, Micros now);
  void continue_audit(Micros now);
  void start_copy(Follower& follower, Micros now);
  void continue_copy(Follower& follower, Micros now);
  void retransmit_on_gap(Follower& follower, const Ack& ack);
  void probe(Follower& follower, Micros now);
  void recompute();

  Copy& copy_;
  Stream stream_;
  const Tuning& tuning_;
  uint64_t schema_;
  Micros took_over_at_;
  Millis time_base_;  // chain time resumes from the last that was logged
  Position inherited_;
  Position committed_;
  Micros emit_from_;
  Micros emit_until_ = 0;
  Micros wrote_at_ = 0;
  Micros next_chunk_at_ = 0;
  Micros next_audit_at_ = kNever;
  uint32_t min_replicas_ = 0;
  Link* sole_replica_ = nullptr;
  std::vector<Follower> followers_;
};

}  // namespace flowkeel::chain
