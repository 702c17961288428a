// One function on one node: the node's role in its group, and the gate that its output must pass.
#pragma once

#include <flowkeel/chain/head.hh>
#include <flowkeel/chain/hold_queue.hh>
#include <flowkeel/chain/host.hh>
#include <flowkeel/chain/replica.hh>

namespace flowkeel::chain {

class Stage {
 public:
  // What lies beyond a stage in one direction.
  struct Onward {
    Link* link = nullptr;                  // another node, or
    std::vector<Packet>* queue = nullptr;  // the next stage's inbox, or the way out of the chain
  };

  Stage(uint8_t number, const Tuning& tuning, Host& host, DropCounters& drops);
  ~Stage();

  // Why this node cannot take the role that `group` gives it; empty if it can.
  std::string check_role(const Layout::Group& group, std::string_view self) const;
  void take_role(const Layout::Group& group, std::string_view self, uint32_t min_replicas, const Peers& peers,
                 Micros now);
  void drop_role();

  // Runs the function on its inboxes, and gates its outboxes. False if all were empty.
  bool work(Micros now);
  // Lets go whatever may now go on.
  void release(Micros now);
  // A packet that left this function on another node.
  void receive(const PacketStart& start, const Packet& packet);
  void discard(std::vector<Packet>& packets, Drop reason);
  void drop_held();

  Partition& state() { return copy_.state; }
  const Copy& copy() const { return copy_; }
  size_t held() const { return held_[0].size() + held_[1].size(); }

  // At most one of these two.
  std::optional<Head> head;
  std::optional<Replica> replica;

  // By Direction.
  std::array<std::vector<Packet>, 2> inbox;
  std::array<std::vector<Packet>, 2> outbox;
  std::array<Onward, 2> onward;

 private:
  void run(Direction direction, Micros now);
  void gate(Direction direction, Position base, Stamp floor, Micros now);
  void admit(Direction direction, const Packet& packet, Position needs, bool open, Position limit);
  void pass(Direction direction, const Packet& packet, Position needs);
  Position limit(Direction direction) const;
  void drop(const Packet& packet, Drop reason);

  uint8_t number_;
  const Tuning& tuning_;
  Host& host_;
  DropCounters& drops_;
  Copy copy_;
  std::array<HoldQueue, 2> held_;
  bool was_closed_ = false;  // packets have been held only for want of a lease
  std::vector<Packet> running_;
};

}  // namespace flowkeel::chain
