// One shard of a node: its share of the flows, through every function, with its own logs and links. One thread
// at a time runs it. It waits for other shards only over shared state.
#pragma once

#include <flowkeel/chain/stage.hh>

namespace flowkeel::chain {

class Shard {
 public:
  Shard(const Settings& settings, uint8_t number, Host& host);

  // These three only take input in. Call work() after a burst of them, and when woken.
  void from_side(Side side, const Packet& packet) { entry(side).push_back(packet); }
  void from_function(size_t function, Direction direction, const Packet& packet) {
    stages_[function]->outbox[index(direction)].push_back(packet);
  }
  void from_fabric(Bytes frame, Micros now);
  // It does a bounded amount, and wakes the host if that leaves it unfinished().
  void work(Micros now);
  bool unfinished() const;

  // Call at deadline(), which a tick or anything done to the Node may move.
  void tick(Micros now);
  Micros deadline(Micros now) const;

  // Until when this node may answer for a side's addresses; 0 if it may not now.
  Micros speaks_until(Side side, Micros now) const { return edge(side).speaks_until(now); }

  Epoch epoch() const { return framing_.epoch; }
  bool owns(Side side) const { return owns_[static_cast<size_t>(side)]; }
  const Stage& stage(size_t function) const { return *stages_[function]; }
  const Peers& peers() const { return peers_; }
  const Framing::Counters& frame_counters() const { return framing_.counters; }
  DropCounters& drops() { return drops_; }
  const DropCounters& drops() const { return drops_; }

 private:
  friend class Node;

  std::vector<Packet>& entry(Side side) {
    return side == Side::kInside ? stages_.front()->inbox[index(Direction::kForward)]
                                 : stages_.back()->inbox[index(Direction::kReverse)];
  }
  const Stage& edge(Side side) const { return side == Side::kInside ? *stages_.front() : *stages_.back(); }

  void take_layout(const Layout& layout, Micros now);
  void leave(Epoch epoch, Micros now);
  void answer_stranger(const Frame& frame, Micros now);
  bool dispatch(Peer& peer, Type type, Reader& in, Micros now);
  Stage* stage_of(Stream stream) const;
  Replica* replica_of(Stream stream, const Link& from) const;
  void on_ack(const Link& from, const Ack& ack, Micros now);
  void on_packet(const PacketStart& start, Bytes bytes);
  void update_sides(Micros now);
  void report_silent();

  const Settings& settings_;
  uint8_t number_;
  Host& host_;
  DropCounters drops_;
  Framing framing_;
  Peers peers_;
  std::vector<std::unique_ptr<Stage>> stages_;
  std::array<std::vector<Packet>, 2> leaving_;  // by Side
  std::array<bool, 2> owns_{};
  bool admitted_ = false;
  bool working_ = false;
  Epoch evicted_in_ = 0;
  Micros next_beat_ = 0;
  Micros answered_stranger_at_ = 0;
};

}  // namespace flowkeel::chain
