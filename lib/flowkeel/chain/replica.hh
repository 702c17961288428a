// A member of a function's group, for one shard: it stores the head's log, applies what is committed, and
// grants leases.
//
// What is not yet committed is stored but not applied, so it can still be cut off. That is why any replica
// can be promoted at once, with no round to seal the others and compare their logs.
#pragma once

#include <flowkeel/chain/link.hh>
#include <flowkeel/chain/record.hh>

namespace flowkeel::chain {

class Replica {
 public:
  // `copy` is either empty, or a head's whose log is all committed.
  Replica(Copy& copy, Epoch since, Host& host);
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;
  ~Replica();

  // From now on only this head is heard. Called for all of a function's shards together.
  void follow(Stream stream, Link* head);

  void on_probe(const Probe& probe, Bytes history, Micros now);
  void on_log(const LogBytes& message, Bytes bytes);
  // Once for a burst of frames, and when woken: applies what it can, and acknowledges.
  void work();

  // Whether the copy is in a state to be taken over. Only the head knows whether it is complete.
  bool promotable() const { return !copy_.history.terms.empty() && fault_ == Fault::kNone; }
  // Applies every record that has all it depends on, and leaves the copy to a Head. With shared state, the
  // first call does so for every shard.
  void prepare_promotion();

  Stream stream() const { return stream_; }
  const Link* head() const { return head_; }
  Epoch since() const { return since_; }
  uint64_t attempt() const { return started_.attempt; }
  bool following() const { return following_; }
  bool synced() const { return synced_; }
  // How much of this term's log is here, with all that it depends on.
  Position position() const { return following_ ? complete_ : 0; }

 private:
  void join(const Probe& probe, History history);
  bool start_copy(const CopyStart& start);
  void advance();
  bool complete_next();
  bool apply_next();
  bool apply(const Record& record);
  std::optional<Record> apply_unlinked();
  Ack ack() const;

  Copy& copy_;
  Host& host_;
  Epoch since_;
  uint64_t schema_;
  // log.begin() <= complete_ <= whole_ <= log.end(). What has been applied is dropped from the log.
  Position complete_;
  Position whole_;  // the end of the last record that has arrived in full
  Position committed_ = 0;
  Position beyond_ = 0;
  Stream stream_;
  Link* head_ = nullptr;
  CopyStart started_;
  bool following_ = false;  // the log has been matched to this head's
  bool synced_ = false;
  bool owes_ack_ = false;
  bool prepared_ = false;
  Fault fault_ = Fault::kNone;
};

}  // namespace flowkeel::chain
