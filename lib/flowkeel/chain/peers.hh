// The other nodes of a chain: a link to each, heartbeats, and who has gone silent.
#pragma once

#include <flowkeel/chain/link.hh>

namespace flowkeel::chain {

struct Peer {
  Peer(Framing& framing, const Layout::Node& node, Micros now) : link(framing, node, now) {}

  Link link;
  Micros quiet_since = 0;  // moved forward by this node's own stalls; may lie ahead, before first contact
  Micros asked_at = 0;
  Epoch epoch = 0;  // of its latest frame
  bool silent = false;

  uint16_t largest_heard = 0;  // lately: it is forgotten unless a frame as long comes again
  Micros largest_heard_at = 0;
  Micros probed_at = 0;
};

class Peers {
 public:
  Peers(Framing& framing, const Tuning& tuning) : framing_(framing), tuning_(tuning) {}

  // Keeps the peers that are still in `nodes`. The others' links are gone afterwards.
  void update(const std::vector<Layout::Node>& nodes, Micros now);

  Peer* find(Incarnation incarnation) const;
  // Null for this node's own name.
  Link* link(std::string_view name) const;
  const std::vector<std::unique_ptr<Peer>>& all() const { return peers_; }

  // Whether every peer that is not silent has begun to use `epoch`. Frames keep their order, so nothing that
  // they routed by an earlier layout is then still on its way here.
  bool all_at(Epoch epoch) const;

  void heard(Peer& peer, const Frame& frame, Micros now);
  void on_heartbeat(Peer& peer, const Heartbeat& heartbeat);
  void send_heartbeats(Micros now);
  // True when the silent peers should be reported.
  bool detect(Micros now);
  // When detect() next has something to do, if no frame comes.
  Micros deadline() const;
  void flush();

 private:
  Micros next_question(const Peer& peer) const;

  Framing& framing_;
  const Tuning& tuning_;
  std::vector<std::unique_ptr<Peer>> peers_;
  // The last frame of each recent former peer: one that is admitted again must not be heard twice.
  std::vector<std::pair<Incarnation, uint64_t>> former_;
  Micros checked_at_ = 0;
  Micros reported_at_ = 0;
};

}  // namespace flowkeel::chain
