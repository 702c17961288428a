// A member of a function's group: it stores the head's log, applies what is committed, and grants leases.
//
// What is not yet committed is stored but not applied, so it can still be cut off. That is why any replica
// can be promoted at once, with no round to seal the others and compare their logs.
#pragma once

#include <flowkeel/chain/link.hh>
#include <flowkeel/chain/log.hh>

namespace flowkeel::chain {

class Replica {
 public:
  // `copy` is either empty, or a head's whose log is all committed.
  Replica(Copy& copy, Epoch since);

  // From now on only this head is heard.
  void follow(Stream stream, Link* head);

  void on_probe(const Probe& probe, Bytes history, Micros now);
  void on_log(const LogBytes& message, Bytes bytes);
  // Once for a burst of frames.
  void send_ack();

  // Whether the copy is in a state to be taken over. Only the head knows whether it is complete.
  bool promotable() const { return !copy_.history.terms.empty() && fault_ == Fault::kNone; }
  // Applies every whole record, and leaves the copy to a Head.
  void prepare_promotion();

  Stream stream() const { return stream_; }
  const Link* head() const { return head_; }
  Epoch since() const { return since_; }
  bool following() const { return following_; }
  bool synced() const { return synced_; }
  // How much of this term's log is here.
  Position position() const { return following_ ? complete_ : 0; }

 private:
  void join(const Probe& probe, History history);
  void apply(Position committed);
  Ack ack() const;

  Copy& copy_;
  Epoch since_;
  uint64_t schema_;
  Position complete_;
  Stream stream_;
  Link* head_ = nullptr;
  bool following_ = false;  // the log has been matched to this head's
  bool synced_ = false;
  bool owes_ack_ = false;
  Fault fault_ = Fault::kNone;
  Position copy_from_ = 0;
  Position beyond_ = 0;
};

}  // namespace flowkeel::chain
