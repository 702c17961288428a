// What one shard of a node is under either protection: an end of the fabric, with peers that it watches. One
// thread at a time runs it.
#pragma once

#include <flowkeel/chain/host.hh>
#include <flowkeel/chain/peers.hh>

namespace flowkeel::chain {

class Station {
 public:
  Station(const Settings& settings, uint8_t number, Host& host);
  Station(const Station&) = delete;
  Station& operator=(const Station&) = delete;
  virtual ~Station() = default;

  // These two only take input in. Call work() after a burst of them, and when woken.
  virtual void from_side(Side side, const Packet& packet) = 0;
  void from_fabric(Bytes frame, Micros now);
  // It does a bounded amount, and wakes the host if that leaves it unfinished().
  virtual void work(Micros now) = 0;
  virtual bool unfinished() const = 0;

  // Call at deadline(), which a tick or anything done to the node may move.
  void tick(Micros now);
  // The part of a tick that accuses nobody, so it may come before the fabric has been read. If it was due, call work().
  bool beat_if_due(Micros now);
  virtual Micros deadline(Micros now) const;

  // Until when this node may answer for a side's addresses; 0 if it may not now.
  virtual Micros speaks_until(Side side, Micros now) const = 0;
  bool owns(Side side) const { return owns_[static_cast<size_t>(side)]; }

  Epoch epoch() const { return framing_.epoch; }
  bool admitted() const { return admitted_; }
  // The latest epoch that a peer has said this node is not in.
  Epoch evicted_in() const { return evicted_in_; }
  const Peers& peers() const { return peers_; }
  const Framing::Counters& frame_counters() const { return framing_.counters; }
  DropCounters& drops() { return drops_; }
  const DropCounters& drops() const { return drops_; }

 protected:
  // Links to nodes that are not listed are gone afterwards.
  void set_members(Epoch epoch, const std::vector<Layout::Node>& nodes, Micros now);
  // Reports a change.
  void set_owned(Side side, bool owned);
  // `peer` is null if the messages are this node's own.
  void read_messages(Link& link, Peer* peer, Bytes bytes, Micros now);

  // Reads one message from `in`, and skips those of unknown types.
  virtual void dispatch(Link& link, Type type, Reader& in, Micros now) = 0;
  // With every round of heartbeats.
  virtual void beat(Micros now) = 0;

  const Settings& settings_;
  uint8_t number_;
  Host& host_;
  DropCounters drops_;
  Framing framing_;
  Peers peers_;

 private:
  void answer_stranger(const Frame& frame, Micros now);
  void report_silent();

  std::array<bool, 2> owns_{};
  bool admitted_ = false;
  Epoch evicted_in_ = 0;
  Micros next_beat_ = 0;
  Micros answered_stranger_at_ = 0;
};

}  // namespace flowkeel::chain
