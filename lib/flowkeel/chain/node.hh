// One server's part in a chain, after FTC (Ghaznavi et al.). It is a pure state machine: packets, frames,
// layouts and ticks go in, each with the time, and effects come out through a Host.
#pragma once

#include <flowkeel/chain/stage.hh>

namespace flowkeel::chain {

class Node {
 public:
  struct Settings {
    std::string name;
    std::vector<std::string> functions;
    Framing::Settings fabric;
    Tuning tuning;
  };

  Node(Settings settings, Host& host);

  // Fill each with its function's objects before the first layout.
  Partition& state(size_t function) { return stages_[function]->state(); }

  // Returns why the layout was refused, in which case nothing has changed; empty otherwise.
  std::string set_layout(const Layout& layout, Micros now);

  // These three only take input in. Call work() after a burst of them.
  void from_side(Side side, const Packet& packet) { entry(side).push_back(packet); }
  void from_function(size_t function, Direction direction, const Packet& packet) {
    stages_[function]->outbox[index(direction)].push_back(packet);
  }
  void from_fabric(Bytes frame, Micros now);
  void work(Micros now);

  // Call at deadline(), which a tick or a layout may move.
  void tick(Micros now);
  Micros deadline(Micros now) const;

  // Has every copy of the functions headed here hash its state. Partition::audit() gets the result.
  void start_audit(uint32_t id, Micros now);

  // Frees every packet that waits. The destructor does too.
  void drop_packets();

  // Whether this node may answer for a side's addresses at this moment.
  bool answers_for(Side side, Micros now) const { return edge(side).speaks(now); }

  const Settings& settings() const { return settings_; }
  Epoch epoch() const { return framing_.epoch; }
  bool admitted() const { return admitted_; }
  bool owns(Side side) const { return owns_[static_cast<size_t>(side)]; }
  const Stage& stage(size_t function) const { return *stages_[function]; }
  const Peers& peers() const { return peers_; }
  const Framing::Counters& frame_counters() const { return framing_.counters; }
  const DropCounters& drops() const { return drops_; }

 private:
  std::vector<Packet>& entry(Side side) {
    return side == Side::kInside ? stages_.front()->inbox[index(Direction::kForward)]
                                 : stages_.back()->inbox[index(Direction::kReverse)];
  }
  const Stage& edge(Side side) const { return side == Side::kInside ? *stages_.front() : *stages_.back(); }

  void leave(Epoch epoch, Micros now);
  void route(const Layout& layout);
  void answer_stranger(const Frame& frame, Micros now);
  bool dispatch(Peer& peer, Type type, Reader& in, Micros now);
  Stage* stage_of(Stream stream) const;
  Replica* replica_of(Stream stream, const Link& from) const;
  void on_ack(const Link& from, const Ack& ack, Micros now);
  void on_packet(const PacketStart& start, Bytes bytes);
  void update_sides(Micros now);
  void report_silent();
  Event event(Event::Kind kind) const;

  Settings settings_;
  Host& host_;
  DropCounters drops_;
  Framing framing_;
  Peers peers_;
  std::vector<std::unique_ptr<Stage>> stages_;
  std::array<std::vector<Packet>, 2> leaving_;  // by Side
  std::array<bool, 2> owns_{};
  bool admitted_ = false;
  bool working_ = false;
  Micros next_beat_ = 0;
  Micros answered_stranger_at_ = 0;
};

}  // namespace flowkeel::chain
