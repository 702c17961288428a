// One function in one shard of a node: the node's role in its group, and the gate that its output must pass.
#pragma once

#include <flowkeel/chain/handover.hh>
#include <flowkeel/chain/head.hh>
#include <flowkeel/chain/hold_queue.hh>
#include <flowkeel/chain/host.hh>
#include <flowkeel/chain/replica.hh>

namespace flowkeel::chain {

class Stage {
 public:
  // What lies beyond a stage in one direction.
  struct Onward {
    std::vector<Packet>* queue = nullptr;  // the next stage's inbox, or the way out of the chain
    Link* link = nullptr;                  // if set, where this node's own output goes instead
  };

  // What all the stages of a node share.
  struct Context {
    const std::string& name;
    const Tuning& tuning;
    const Peers& peers;
    Host& host;
    DropCounters& drops;
  };

  Stage(uint8_t number, const Context& context);
  ~Stage();

  // Why this node cannot take the role that `group` gives it; empty if it can.
  std::string check_role(const Layout::Group& group, uint8_t stream) const;
  void take_role(const Layout::Group& group, uint8_t stream, uint32_t min_replicas, Micros now);
  // This node, or this function, is no longer in the layout.
  void leave();

  // Planned moves. The Node takes every shard through each step together.
  const std::optional<Handover>& handover() const { return handover_; }
  // The old head's steps, until its successor has taken over. Each is called once a Handover::kStep.
  bool hands_over() const;
  bool input_has_ceased(Micros now);
  void close() { handover_->closed = true; }
  bool drained(Micros now);
  void step_down(Micros now);
  void tell_successor();
  // The others'. A replica keeps to the old head until the new one first speaks.
  void on_handover(const Link& from, const HandoverStep& message, Micros now);
  void notice_head(const Link& from, Stream stream);
  void finish_move(Micros now);

  // Until when this node may answer for the addresses at this function's end of the chain, if it has one.
  Micros speaks_until(Micros now) const;

  // Runs the function on its inboxes, and gates its outboxes. False if there was nothing to do.
  // Under overload, input waits or is dropped here and not in the device, where leases would wait behind it.
  // Only the `first` call of a turn takes from what waits.
  bool work(bool first, Micros now);
  // Calls `errand` in a transaction, unless this node may not write now.
  void transact(const std::function<void()>& errand, Micros now) { run(Direction::kForward, now, &errand); }
  // Lets go a turn's worth of what may now go on.
  void release(Micros now);
  // Whether either of those left something for the next turn.
  bool unfinished() const { return releasing_ || !backlog_[0].empty() || !backlog_[1].empty(); }
  // A packet that left this function on another node.
  void receive(const PacketStart& start, const Packet& packet);
  void discard(std::vector<Packet>& packets, Drop reason);
  void drop_held();

  Copy& copy() { return copy_; }
  const Copy& copy() const { return copy_; }
  size_t held() const { return held_[0].size() + held_[1].size(); }
  // Also those that have yet to be run.
  void drop_packets();

  // At most one of these two.
  std::optional<Head> head;
  std::optional<Replica> replica;

  // By Direction.
  std::array<std::vector<Packet>, 2> inbox;
  std::array<std::vector<Packet>, 2> outbox;
  std::array<Onward, 2> onward;
  uint64_t packets_run = 0;

 private:
  void drop_role();
  void assume_role(Micros now);
  void become_head(Micros now);
  bool defer_role(Micros now);
  void send_step(HandoverStep::Step step, const std::string& to);
  void divert(Direction direction);
  Packet for_holding(const Packet& packet, size_t ahead);
  void keep(std::vector<Packet>& kept, const Packet& packet);

  void take_input(size_t way, bool first);
  void run(Direction direction, Micros now, const std::function<void()>* errand = nullptr);
  void gate(Direction direction, Position base, Stamp floor, Micros now);
  void admit(Direction direction, const Packet& packet, Position needs, bool open, Position limit);
  void pass(Direction direction, const Packet& packet, Position needs);
  Position limit(Direction direction) const;
  void drop(const Packet& packet, Drop reason);

  uint8_t number_;      // in this node's graph
  uint8_t stream_ = 0;  // in frames
  Context node_;
  Layout::Group group_;
  uint32_t min_replicas_ = 0;
  std::optional<Handover> handover_;  // while `head` or `replica` still has the role of the term before
  Copy copy_;
  std::array<HoldQueue, 2> held_;
  bool was_closed_ = false;  // packets have been held only for want of a lease
  bool releasing_ = false;
  std::array<std::deque<Packet>, 2> backlog_;
  std::vector<Packet> running_;
};

}  // namespace flowkeel::chain
