#include <flowkeel/chain/peers.hh>

namespace flowkeel::chain {
namespace {

constexpr Micros kJumboProbeInterval = 100'000;
constexpr Micros kJumboMemory = 5 * kJumboProbeInterval;

}  // namespace

void Peers::update(const std::vector<Layout::Node>& nodes, Micros now) {
  if (peers_.empty()) checked_at_ = now;
  std::erase_if(peers_, [&](const auto& peer) {
    const Layout::Node& known = peer->link.peer();
    bool gone = std::ranges::none_of(nodes, [&](const Layout::Node& node) {
      return node.incarnation == known.incarnation && node.name == known.name;
    });
    if (gone) former_.emplace_back(known.incarnation, peer->link.newest());
    return gone;
  });
  if (former_.size() > 2 * kMostNodes) former_.erase(former_.begin(), former_.end() - 2 * kMostNodes);
  for (const Layout::Node& node : nodes) {
    if (node.incarnation == framing_.settings().incarnation || find(node.incarnation) != nullptr) continue;
    peers_.push_back(std::make_unique<Peer>(framing_, node, now));
    for (auto [incarnation, newest] : former_) {
      if (incarnation == node.incarnation) peers_.back()->link.refuse_up_to(newest);
    }
    // Its layout may come later than ours.
    peers_.back()->quiet_since = now + tuning_.first_contact;
  }
}

Peer* Peers::find(Incarnation incarnation) const {
  for (const auto& peer : peers_) {
    if (peer->link.peer().incarnation == incarnation) return peer.get();
  }
  return nullptr;
}

Link* Peers::link(std::string_view name) const {
  for (const auto& peer : peers_) {
    if (peer->link.peer().name == name) return &peer->link;
  }
  return nullptr;
}

bool Peers::all_at(Epoch epoch) const {
  return std::ranges::all_of(peers_, [&](const auto& peer) { return peer->silent || peer->epoch >= epoch; });
}

void Peers::heard(Peer& peer, const Frame& frame, Micros now) {
  size_t datagram_size = frame.datagram_size;
  peer.epoch = std::max(peer.epoch, frame.header.epoch);
  peer.quiet_since = now;
  peer.silent = false;
  if (datagram_size >= peer.largest_heard || now - peer.largest_heard_at > kJumboMemory) {
    peer.largest_heard = datagram_size;
    peer.largest_heard_at = now;
  }
}

void Peers::on_heartbeat(Peer& peer, const Heartbeat& heartbeat) {
  uint16_t own = framing_.settings().mtu;
  peer.link.set_mtu(heartbeat.largest_heard >= own ? own : std::min<uint16_t>(own, 1500));
  if (heartbeat.answer) peer.link.send_control(Heartbeat{peer.largest_heard, false});
}

void Peers::send_heartbeats(Micros now) {
  for (const auto& peer : peers_) {
    if (framing_.settings().mtu > 1500 && now - peer->probed_at >= kJumboProbeInterval) {
      peer->link.send_jumbo_probe();
      peer->probed_at = now;
    }
    peer->link.send_control(Heartbeat{peer->largest_heard, false});
  }
}

// After two missed heartbeats a peer is asked directly and often, so that mere loss raises no alarm.
Micros Peers::next_question(const Peer& peer) const {
  return std::max(peer.quiet_since + tuning_.heartbeat() * 5 / 2, peer.asked_at + tuning_.heartbeat() / 4);
}

bool Peers::detect(Micros now) {
  // Time in which this node did not run says nothing of the others: their frames may be waiting unread.
  Micros elapsed = now - std::exchange(checked_at_, now);
  Micros stall = elapsed - std::min(elapsed, tuning_.heartbeat() * 3 / 2);
  bool any = false;
  bool news = false;
  for (const auto& peer : peers_) {
    if (peer->quiet_since < now) peer->quiet_since = std::min(now, peer->quiet_since + stall);
    if (!peer->silent && now >= peer->quiet_since + tuning_.detect) news = peer->silent = true;
    any = any || peer->silent;
    if (!peer->silent && now >= next_question(*peer)) {
      peer->link.send_control(Heartbeat{peer->largest_heard, true});
      peer->asked_at = now;
    }
  }
  if (!news && !(any && now >= reported_at_ + tuning_.detect)) return false;
  reported_at_ = now;
  return true;
}

Micros Peers::deadline() const {
  Micros soonest = kNever;
  for (const auto& peer : peers_) {
    if (!peer->silent)
      soonest = std::min({soonest, peer->quiet_since + tuning_.detect, next_question(*peer)});
  }
  return soonest;
}

void Peers::flush() {
  for (const auto& peer : peers_) peer->link.flush();
}

}  // namespace flowkeel::chain
