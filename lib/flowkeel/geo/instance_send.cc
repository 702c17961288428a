// The part of Instance that sends: its own log once to all, and then to each what that one lacks.
#include <flowkeel/geo/instance.hh>

namespace flowkeel::geo {
namespace {

constexpr size_t kDatagramsAtOnce = 64, kStreamedChunk = 16 << 10, kChunksAtOnce = 4, kLongestOutbox = 8192;
constexpr Millis kBusyStatus = 5, kIdleStatus = 100, kBeaconInterval = 100, kStraggling = 500;

}  // namespace

void Instance::post(Way way, uint8_t seat, const Address& to, Type type, Bytes body) {
  if (outbox_.size() == kLongestOutbox) return;
  std::vector<uint8_t> message;
  message.reserve(codec::size<Header>() + body.size() + Sealer::kTagSize);
  append(message, Header{kFormat, type, schema_, roster().epoch, standing().incarnation});
  message.insert(message.end(), body.begin(), body.end());
  sealer_->seal(message);
  if (way == Way::kStream) peers_[seat].queued += message.size();
  outbox_.push_back({ticket_, way, seat, to, std::move(message)});
}

void Instance::release() {
  const Partition& partition = standing_.partition();
  if (standing_.resumed || !partition.writable()) return;
  auto is_safe = [&](std::optional<uint32_t> ticket) {
    return !ticket || !safeguards.commit || partition.is_safe(*ticket);
  };
  for (; !outbox_.empty() && is_safe(outbox_.front().ticket); outbox_.pop_front()) {
    const auto& [ticket, way, seat, to, message] = outbox_.front();
    if (way == Way::kStream) peers_[seat].queued -= message.size();
    (way == Way::kStream      ? counters.streamed
     : way == Way::kMulticast ? counters.multicast
                              : counters.unicast) += message.size();
    way == Way::kStream      ? network_.stream(to, message)
    : way == Way::kMulticast ? network_.multicast(message)
                             : network_.send(to, message);
  }
  if (is_safe(ticket_)) ticket_.reset();
}

void Instance::post_log(Way way, uint8_t seat, uint8_t origin, Range range) {
  const size_t most = way == Way::kStream ? kStreamedChunk : settings_.datagram;
  for (Position at = range.first; at < range.end; at += most) {
    std::vector<uint8_t> body = {origin};
    append(body, at);
    const Bytes bytes = logs_[origin].read(at, std::min<Position>(most, range.end - at));
    body.insert(body.end(), bytes.begin(), bytes.end());
    post(way, seat, way == Way::kMulticast ? Address{} : peers_[seat].address, Type::kLog, body);
  }
}

size_t Instance::room(const Peer& peer) {
  const size_t room = network_.room(peer.address);
  return room - std::min(room, peer.queued);
}

void Instance::send_news() {
  const uint8_t own = seat_.number;
  if (settings_.multicast && now() - beacon_at_ >= kBeaconInterval) {
    beacon_at_ = now();
    post(Way::kMulticast, Seat::kNone, {}, Type::kBeacon, {});
  }
  if (!standing().ready) return;
  const Position first = std::max(sent_, logs_[own].start());
  sent_ = std::min(logs_[own].end(), first + kDatagramsAtOnce * settings_.datagram);
  bool by_multicast = false;
  for_each_peer([&](uint8_t seat, Peer& peer) {
    if (first == sent_ || peer.trails[own].cursor || now() - peer.heard_at >= kSilence) return;
    const bool hears_it = settings_.multicast && peer.status && peer.status->has(Status::kMulticast);
    hears_it ? void(by_multicast = true) : post_log(Way::kDatagram, seat, own, {first, sent_});
  });
  if (by_multicast) post_log(Way::kMulticast, Seat::kNone, own, {first, sent_});
}

// A straggler has left this log unapplied for long, or its round trip shows a queue.
void Instance::judge_speed(Peer& peer) {
  const Millis least = peer.least_round_trip.value_or(0);
  const Millis lag = now() - peer.mark.second;
  const bool queued = peer.round_trip > 2 * least + 100;
  if (queued || lag > 4 * least + kStraggling) peer.slow = true;
  if (peer.status->applied[seat_.number] < peer.mark.first) return;
  if (!queued && lag <= timeout_of(peer)) peer.slow = false;
  peer.mark = {standing().applied[seat_.number], now()};
}

void Instance::stream_log(uint8_t seat, Peer& peer, uint8_t origin) {
  Peer::Trail& trail = peer.trails[origin];
  const Position have = peer.status->have[origin];
  const Position end = standing().applied[origin];
  // A connection that broke has lost what was on its way.
  if (trail.cursor && now() - trail.since > 4 * timeout_of(peer) + kSilence) {
    trail.cursor.reset();
    trail.since = now();
  }
  const Position first = std::max(have, trail.cursor.value_or(0));
  if (first >= end || first < logs_[origin].start()) return;
  const size_t size = std::min({room(peer), kChunksAtOnce * kStreamedChunk, end - first});
  if (size == 0) return;
  post_log(Way::kStream, seat, origin, {first, first + size});
  trail.cursor = first + size;
}

void Instance::repair(uint8_t seat, Peer& peer) {
  const Status& status = *peer.status;
  if (standing().ready) judge_speed(peer);
  for (uint8_t origin = 0; origin < Seat::kMost && status.has(Status::kListening); origin++) {
    Peer::Trail& trail = peer.trails[origin];
    const bool own = origin == seat_.number && standing().ready;
    const bool lacks = status.have[origin] < (own && !trail.cursor ? sent_ : standing().applied[origin]);
    if (!lacks) trail.since = now();
    if (own ? !peer.slow && trail.cursor >= sent_ : !lacks) trail.cursor.reset();
    // Another's log is relayed once it has stopped coming, as when its writer died halfway through sending.
    const bool stalled = safeguards.relays && (trail.cursor || now() - trail.since > timeout_of(peer) + 100);
    if (own ? peer.slow || trail.cursor : stalled) stream_log(seat, peer, origin);
    if (!own || !lacks || trail.cursor || now() - peer.resent_at <= peer.round_trip + 2 * kBusyStatus)
      continue;

    std::vector<Range> wanted = status.gaps;
    if (wanted.empty() && now() - trail.since > timeout_of(peer))
      wanted.push_back({status.have[origin], sent_});
    size_t budget = kDatagramsAtOnce * settings_.datagram;
    for (const Range& range : wanted) {
      if (range.first < logs_[origin].start() || range.first >= std::min(range.end, sent_)) continue;
      const size_t size = std::min<Position>(budget, std::min(range.end, sent_) - range.first);
      post_log(Way::kDatagram, seat, origin, {range.first, range.first + size});
      budget -= size;
      counters.resent += size;
      peer.resent_at = now();
    }
  }
}

// The state goes on changing meanwhile. What a piece has too early, the logs repeat, to no effect.
void Instance::send_copy(uint8_t seat, Peer& peer) {
  for (size_t turn = 0;
       turn < kChunksAtOnce && peer.copy && !peer.copy->next.last && room(peer) > kStreamedChunk; turn++) {
    Peer::Copy& copy = *peer.copy;
    Deltas deltas;
    copy.next.last = scan(copy.object, copy.cursor, deltas, kStreamedChunk);
    amend([](Standing&) {});  // for a ticket that covers what the piece shows
    std::vector<uint8_t> body;
    append(body, copy.next);
    body.insert(body.end(), deltas.bytes.begin(), deltas.bytes.end());
    post(Way::kStream, seat, peer.address, Type::kPiece, body);
    copy.next.number++;
  }
}

void Instance::send_status(uint8_t seat, Peer& peer) {
  const bool asks =
      round_ && !round_->answered[seat] && !(peer.status && peer.status->head.echo >= round_->serial);
  const bool urgent = peer.owed && (peer.serial == 0 || now() - peer.heard_at < kSilence);
  if (now() - peer.told_at < (urgent ? kBusyStatus : kIdleStatus)) return;
  peer.told_at = now();
  peer.owed = false;
  Status status;
  status.head = {.serial = ++serial_, .sent_at = now(), .time = seat_.time, .address = settings_.address};
  if (peer.status) {
    status.head.echo = peer.serial;
    status.head.echo_at = peer.status->head.sent_at + (now() - peer.heard_at);
  }
  for (const Convergent* object : objects_)
    status.head.generation = std::max(status.head.generation, object->generation());
  if (fetch_ && fetch_->source == seat) status.head.fetch = fetch_->name;
  for (auto [flag, holds] :
       {std::pair{Status::kBased, standing().based},
        {Status::kListening, standing().based || (fetch_ && fetch_->pieces != 0)},
        {Status::kBusy, republishing_ || fetch_ || !standing().ready},
        {Status::kAsks, asks},
        {Status::kRepublishing, republishing_.has_value()},
        {Status::kMulticast, peer.beacon_at && now() - *peer.beacon_at < 5 * kBeaconInterval}}) {
    if (holds) status.head.flags |= flag;
  }
  status.applied = standing().applied;
  for (size_t origin = 0; origin < Seat::kMost; origin++) {
    status.start[origin] = logs_[origin].start();
    status.have[origin] = logs_[origin].end();
  }
  status.gaps = logs_[seat].gaps();
  post(Way::kDatagram, seat, peer.address, Type::kStatus, status.encode());
}

}  // namespace flowkeel::geo
