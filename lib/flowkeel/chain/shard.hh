// One shard of a node: its share of the flows, through every function, with its own logs and links. One thread
// at a time runs it. It waits for other shards only over shared state.
#pragma once

#include <flowkeel/chain/spread.hh>
#include <flowkeel/chain/stage.hh>
#include <flowkeel/chain/station.hh>

#include <map>

namespace flowkeel::chain {

class Shard final : public Station {
 public:
  Shard(const Settings& settings, uint8_t number, Host& host);

  void from_side(Side side, const Packet& packet) override { append(entry(side), packet); }
  // Like from_side(), it only takes the packet in.
  void from_function(size_t function, Direction direction, const Packet& packet) {
    append(outbox(function, direction), packet);
  }
  std::vector<Packet>& outbox(size_t function, Direction direction) {
    return stages_[function]->outbox[index(direction)];
  }
  void work(Micros now) override;
  // Calls `errand` in a transaction of that function. It does nothing from within work().
  void transact(size_t function, const std::function<void()>& errand, Micros now);
  bool unfinished() const override;
  Micros deadline(Micros now) const override;
  Micros speaks_until(Side side, Micros now) const override { return edge(side).speaks_until(now); }

  const Stage& stage(size_t function) const { return *stages_[function]; }

 private:
  friend class Node;

  // The way into a function that has several instances. Packets come here only once their state is committed.
  struct Fork {
    struct Branch {
      Stage* stage;
      Link* link;  // null if it runs here
      Stream stream;
    };

    Spread spread;
    std::vector<Branch> branches{};
    std::array<std::vector<Packet>, 2> inbox{};  // by Direction
  };

  std::vector<Packet>& entry(Side side) {
    return side == Side::kInside ? path_.front()->inbox[index(Direction::kForward)]
                                 : path_.back()->inbox[index(Direction::kReverse)];
  }
  const Stage& edge(Side side) const { return side == Side::kInside ? *path_.front() : *path_.back(); }

  void take_layout(const Layout& layout, Micros now);
  Stage::Onward way_into(const Layout& layout, size_t group, Direction direction);
  bool empty_forks();
  void leave(Epoch epoch, Micros now);
  void beat(Micros now) override;
  void dispatch(Link& link, Type type, Reader& in, Micros now) override;
  Stage* stage_of(Stream stream) const;
  Replica* replica_of(Stream stream, const Link& from) const;
  void on_ack(const Link& from, const Ack& ack, Micros now);
  void on_packet(const PacketStart& start, Bytes bytes);
  void update_sides(Micros now);

  std::vector<std::unique_ptr<Stage>> stages_;
  std::vector<Stage*> path_;                    // those that the layout names, inside first
  std::array<Stage*, kMostStreams> streams_{};  // the same, by their numbers in frames
  std::array<std::vector<Packet>, 2> leaving_;  // by Side
  std::map<size_t, Fork> forks_;                // by the first instance's place in the layout
  bool working_ = false;
};

}  // namespace flowkeel::chain
