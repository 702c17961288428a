// The part of Instance that logs its own changes, and keeps its standing among the others.
#include <flowkeel/geo/instance.hh>

namespace flowkeel::geo {
namespace {

constexpr size_t kLargeRecord = 64 << 10, kRepublishedAtOnce = 8 << 10, kRepublishingWindow = 512 << 10;
constexpr Millis kRoundInterval = 250, kClockTolerance = 10, kClockRefresh = 3600'000;

}  // namespace

void Instance::add(const std::string& name, Convergent& object) {
  objects_.push_back(&object);
  object.seat = &seat_;
  schema_ = hash_text(name, object.kind() + schema_);
}

// A promoted replica does not know which of its changes were sent, so it sends all its state.
void Instance::wake() {
  if (!std::exchange(standing_.resumed, false)) return;
  amend([&](Standing& next) {
    if (next.term++ != 0) return;
    next.incarnation = random_() | 1;
    next.time_at = now();
  });
  seat_ = {roster().seat_of(standing().incarnation), standing().blocks, 0, 0};
  for (size_t seat = 0; seat < Seat::kMost; seat++) {
    peers_[seat] = {};
    peers_[seat].address = roster().members[seat].address;
    logs_[seat] = {};
    logs_[seat].prune(standing().applied[seat]);
  }
  sent_ = seated() ? standing().applied[seat_.number] : 0;
  serial_ = uint64_t{standing().term} << 40;
  outbox_.clear();
  round_.reset();
  fetch_.reset();
  content_at_ = now();
  stable_round_ = caught_up_in_ = 0;
  borrowed_ = false;
  republishing_.reset();
  if (standing().term > 1) republishing_.emplace();
  for (Convergent* object : objects_) object->wake();
}

void Instance::keep_time(uint64_t least) {
  const Millis elapsed = std::max(static_cast<int32_t>(now() - standing().time_at), 0);
  seat_.time = standing().time + elapsed;
  if (least <= seat_.time + kClockTolerance && elapsed < kClockRefresh) return;
  seat_.time = std::max(seat_.time, least);
  amend([&](Standing& next) { std::tie(next.time, next.time_at) = std::pair(seat_.time, now()); });
}

void Instance::set_roster(const Roster& next) {
  wake();
  if (next.epoch <= roster().epoch) return;
  // Whoever hears of the new epoch from here must also hear of every port that was handed out before.
  flush();
  const Roster old = roster();
  roster_.set(next);
  const uint8_t number = next.seat_of(standing().incarnation);
  // One that has been left out may have missed a deletion, so it cannot return.
  seat_.number = standing().admitted && number != seat_.number ? Seat::kNone : number;
  if (!seated() && number != Seat::kNone) {
    Roster without = next;
    without.members[number] = {};
    roster_.set(without);
  }
  amend([&](Standing& own) {
    own.admitted = own.admitted || seated();
    own.blocks = seat_.blocks = seated() ? own.blocks & next.members[number].blocks : 0;
  });
  for (size_t seat = 0; seat < Seat::kMost; seat++) {
    const Roster::Member& was = old.members[seat];
    const Roster::Member& is = next.members[seat];
    peers_[seat].status.reset();
    peers_[seat].owed = true;
    peers_[seat].copied = false;
    if (was.incarnation != is.incarnation) {
      peers_[seat].queued = std::exchange(peers_[seat], {}).queued;
      if (was.incarnation != 0 && borrowed_) republishing_.emplace();
      if (fetch_ && fetch_->source == seat) abandon_fetch();
    }
    if (was.incarnation != is.incarnation || was.address != is.address) peers_[seat].address = is.address;
  }
  // The seat's next holder goes on from the last whole record that anyone has.
  for (size_t seat = 0; seat < Seat::kMost; seat++) {
    if (old.members[seat].incarnation == next.members[seat].incarnation &&
        next.members[seat].incarnation != 0)
      continue;
    if (fetch_ && fetch_->pieces != 0) abandon_fetch();
    logs_[seat].truncate(standing().applied[seat]);
  }
  round_.reset();
  content_at_ = now();
}

void Instance::log_record(Deltas& deltas) {
  if (deltas.bytes.empty()) return;
  Log& log = logs_[seat_.number];
  const auto size = std::bit_cast<std::array<uint8_t, 4>>(static_cast<uint32_t>(deltas.bytes.size()));
  log.put(log.end(), size);
  log.put(log.end(), deltas.bytes);
  counters.logged += size.size() + deltas.bytes.size();
  amend([&](Standing& next) { next.applied[seat_.number] = log.end(); });
}

// One record has the changes of whole transactions, in all objects, so the others see them at once.
void Instance::flush() {
  if (!seated() || !standing().ready) return;
  flushed_at_ = now();
  Deltas deltas;
  for (Convergent* object : objects_) {
    object->flush(deltas);
    deltas.object++;
  }
  log_record(deltas);
}

bool Instance::scan(size_t& object, uint64_t& cursor, Deltas& out, size_t bytes) {
  flush();
  out.object = object;
  if (object < objects_.size() && objects_[object]->scan(cursor, out, bytes)) {
    object++;
    cursor = 0;
  }
  return object == objects_.size();
}

void Instance::republish() {
  if (!republishing_ || !standing().ready) return;
  bool crowded = false;
  for_each_peer([&](uint8_t, const Peer& peer) {
    const Position end = standing().applied[seat_.number];
    crowded = crowded || (hears(peer) && peer.status->have[seat_.number] + kRepublishingWindow < end);
  });
  if (crowded) return;
  Deltas deltas;
  if (scan(republishing_->first, republishing_->second, deltas, kRepublishedAtOnce)) republishing_.reset();
  log_record(deltas);
}

void Instance::follow_round() {
  if (!standing().based) return;
  if (!round_) {
    if (caught_up() && now() - round_at_ < kRoundInterval) return;
    flush();
    seat_.round++;
    round_ = Round{serial_ + 1, standing().applied, {}, {}, !republishing_ && !fetch_ && standing().ready};
    for_each_peer([](uint8_t, Peer& peer) { peer.owed = true; });
  }
  bool complete = true;
  for_each_peer([&](uint8_t seat, const Peer& peer) {
    const std::optional<Status>& status = peer.status;
    if (!round_->answered[seat] && status && !must_copy(peer) && status->head.echo >= round_->serial &&
        covers(status->applied, round_->own)) {
      round_->answered[seat] = true;
      round_->theirs = joined(round_->theirs, status->applied);
      round_->quiet = round_->quiet && !status->has(Status::kBusy);
    }
    complete = complete && round_->answered[seat];
  });
  complete = complete && covers(standing().applied, round_->theirs);
  if ((!complete || fetch_) && (safeguards.seat_handover || standing().ready)) return;

  // A deletion from a snapshot may have been in no log when this round began. By now it is in one.
  if (round_->quiet && !std::exchange(borrowed_, false)) stable_round_ = seat_.round;
  round_.reset();
  round_at_ = now();
  if (std::exchange(caught_up_in_, roster().epoch) == roster().epoch) return;
  if (!standing().ready) {
    sent_ = standing().applied[seat_.number];
    logs_[seat_.number].truncate(sent_);
  }
  amend([&](Standing& next) {
    next.ready = true;
    next.blocks = seat_.blocks = roster().members[seat_.number].blocks;
  });
  flush();  // its next status must cover what it changed while it waited
}

void Instance::prune() {
  for (size_t origin = 0; origin < Seat::kMost; origin++) {
    Log& log = logs_[origin];
    const Position applied = standing().applied[origin];
    Position needed = applied;
    for_each_peer([&](uint8_t, const Peer& peer) {
      needed = std::min(needed, peer.status ? peer.status->applied[origin] : 0);
    });
    log.prune(std::max(needed, applied - std::min<Position>(applied, settings_.log_limit)));
  }
}

void Instance::tick() {
  wake();
  keep_time();
  if (!seated() || !sealer_) return;
  follow_fetch();
  apply();
  size_t unsent = 0;
  for (Convergent* object : objects_) unsent += object->unsent();
  if (unsent > kLargeRecord || (unsent != 0 && now() - flushed_at_ >= delay())) flush();
  republish();
  follow_round();
  for (Convergent* object : objects_) {
    if (!fetch_) object->collect(safeguards.tombstones ? stable_round_ : UINT32_MAX);
  }
  send_news();
  for_each_peer([&](uint8_t seat, Peer& peer) {
    if (hears(peer)) repair(seat, peer);
    send_copy(seat, peer);
    send_status(seat, peer);
  });
  prune();
}

// A tenth of the round trip is little to add. Queueing on the way shows that there should be fewer, larger records.
Millis Instance::delay() const {
  Millis wanted = 0;
  for (size_t seat = 0; seat < Seat::kMost; seat++) {
    const Peer& peer = peers_[seat];
    if (!is_peer(seat) || !hears(peer) || !peer.least_round_trip) continue;
    wanted = std::max(
        wanted, peer.round_trip / 10 + peer.round_trip - std::min(peer.round_trip, *peer.least_round_trip));
  }
  return std::clamp(wanted, settings_.least_delay, std::max(settings_.least_delay, settings_.most_delay));
}

Millis Instance::patience() const {
  Millis most = 0;
  for (size_t seat = 0; seat < Seat::kMost; seat++) {
    if (is_peer(seat)) most = std::max(most, std::min(timeout_of(peers_[seat]) + 2 * delay() + 50, kSilence));
  }
  return most;
}

bool Instance::drained() const {
  if (!seated() || republishing_) return false;
  for (size_t seat = 0; seat < Seat::kMost; seat++) {
    const std::optional<Status>& status = peers_[seat].status;
    if (is_peer(seat) && !(status && status->applied[seat_.number] >= standing().applied[seat_.number]))
      return false;
  }
  return std::ranges::all_of(objects_, [](const Convergent* object) { return object->unsent() == 0; });
}

size_t Instance::log_bytes() const {
  size_t sum = 0;
  for (const Log& log : logs_) sum += log.size();
  return sum;
}

}  // namespace flowkeel::geo
