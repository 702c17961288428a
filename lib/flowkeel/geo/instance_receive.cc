// The part of Instance that takes in the others' logs and snapshots.
#include <flowkeel/geo/instance.hh>

namespace flowkeel::geo {
namespace {

constexpr size_t kAppliedAtOnce = 128 << 10;
constexpr Position kFurthestPosition = Position{1} << 62;
constexpr Millis kSourcePatience = 200, kFetchPatience = 3000, kLongestRoundTrip = 10'000;

}  // namespace

void Instance::receive(Bytes message) {
  wake();
  if (!sealer_) return;
  const Bytes text = sealer_->open(message);
  if (text.empty()) return void(counters.bad_tag++);
  Reader in(text);
  const auto header = codec::read<Header>(in);
  if (!in.ok() || header.format != kFormat || header.schema != schema_) return void(counters.other_schema++);
  if (header.type == Type::kRoster) {
    const auto next = codec::read<Roster>(in);
    return in.ok() ? set_roster(next) : void(counters.malformed++);
  }
  if (header.incarnation == standing().incarnation) return;
  std::optional<Status> status = header.type == Type::kStatus ? Status::decode(in) : std::nullopt;
  if (status && header.epoch < roster().epoch && seated()) {
    std::vector<uint8_t> body;
    append(body, roster());
    post(Way::kDatagram, Seat::kNone, status->head.address, Type::kRoster, body);
  }
  const uint8_t seat = roster().seat_of(header.incarnation);
  if (!seated() || seat == Seat::kNone) return void(counters.foreign++);
  Peer& peer = peers_[seat];
  if (status && status->head.serial > peer.serial) peer.address = status->head.address;
  if (header.epoch != roster().epoch) return void(counters.foreign++);
  if (status) return take_status(peer, std::move(*status));
  if (header.type == Type::kLog) return take_log(in);
  if (header.type == Type::kPiece) return take_piece(seat, in);
  header.type == Type::kBeacon ? void(peer.beacon_at = now()) : void(counters.malformed++);
}

void Instance::take_status(Peer& peer, Status status) {
  const Status::Head& head = status.head;
  if (head.serial <= peer.serial) return;
  const bool was_heard = hears(peer);
  peer.serial = head.serial;
  peer.heard_at = now();
  peer.owed = peer.owed || status.has(Status::kAsks) || !was_heard;
  if (const Millis sample = now() - head.echo_at;
      head.echo >> 40 == standing().term && sample < kLongestRoundTrip) {
    peer.round_trip = peer.least_round_trip ? (3 * peer.round_trip + sample) / 4 : sample;
    // It creeps up, in case the route has changed.
    peer.least_round_trip =
        std::min(peer.least_round_trip.value_or(sample) + (head.serial % 64 == 0 ? 1 : 0), sample);
  }
  for (size_t origin = 0; origin < Seat::kMost; origin++) {
    if (!was_heard || status.have[origin] != peer.status->have[origin]) peer.trails[origin].since = now();
  }
  if (!was_heard) peer.mark = {sent_, now()};
  keep_time(std::min(head.time, kFurthestPosition));
  for (Convergent* object : objects_) object->raise_generation(head.generation);
  if (head.fetch == 0) peer.copy.reset();
  if (head.fetch != 0 && (!peer.copy || peer.copy->next.fetch != head.fetch))
    peer.copy = Peer::Copy{{head.fetch, static_cast<uint32_t>(random_()), 0, false, standing().applied}};
  peer.status = std::move(status);
}

void Instance::take_log(Reader& in) {
  const auto origin = in.get<uint8_t>();
  const auto position = in.get<Position>();
  const Bytes bytes = in.rest();
  if (!in.ok() || origin >= Seat::kMost || position > kFurthestPosition) return void(counters.malformed++);
  const bool listening = standing().based || (fetch_ && fetch_->pieces != 0);
  if (!listening || (origin == seat_.number && standing().ready)) return;
  Log& log = logs_[origin];
  // It keeps one limit's worth for others, and takes as much again.
  const Position from = std::max(log.start(), standing().applied[origin]);
  const bool has_room = position <= log.end() || log.size() < 2 * settings_.log_limit;
  const Position furthest = from + settings_.log_limit;
  if (has_room && position < furthest)
    log.put(position, bytes.first(std::min<Position>(bytes.size(), furthest - position)));
  for_each_peer([](uint8_t, Peer& peer) { peer.owed = true; });
}

bool Instance::merge(Reader in) {
  for (; !in.empty(); counters.merged++) {
    const auto object = in.get<uint16_t>();
    if (in.ok() && object < objects_.size() && objects_[object]->merge(in)) continue;
    counters.malformed++;
    return false;
  }
  return true;
}

void Instance::apply() {
  if (!standing().based) return;
  Vector applied = standing().applied;
  for (size_t origin = 0; origin < Seat::kMost; origin++) {
    const Log& log = logs_[origin];
    Position& at = applied[origin];
    for (const Position enough = at + kAppliedAtOnce; at < enough && at >= log.start() && at < log.end();) {
      Reader in(log.read(at, SIZE_MAX));
      const Bytes record = in.take(in.get<uint32_t>());
      if (!in.ok()) break;
      merge(Reader(record));
      at += sizeof(uint32_t) + record.size();
    }
  }
  if (applied == standing().applied) return;
  amend([&](Standing& next) { next.applied = applied; });
  for_each_peer([](uint8_t, Peer& peer) { peer.owed = true; });
}

// A newcomer always begins with a snapshot: the logs may have an entry whose deletion everyone has forgotten.
std::optional<uint8_t> Instance::choose_source() {
  std::optional<uint8_t> source;
  if (!standing().based) {
    bool all_new = true;
    for_each_peer([&](uint8_t seat, const Peer& peer) {
      const bool offers = hears(peer) && peer.status->has(Status::kBased);
      all_new = all_new && peer.status && !peer.status->has(Status::kBased);
      if (offers && (!source || peer.round_trip < peers_[*source].round_trip)) source = seat;
    });
    if (all_new) amend([](Standing& next) { next.based = true; });
    return source;
  }
  for_each_peer([&](uint8_t seat, const Peer& peer) {
    if (hears(peer) && must_copy(peer)) source = seat;
  });
  for (size_t origin = 0; origin < Seat::kMost && !source; origin++) {
    const Position have = logs_[origin].end();
    bool in_some_log = false;
    for_each_peer([&](uint8_t seat, const Peer& peer) {
      if (!hears(peer) || peer.status->applied[origin] <= have) return;
      // A record that is longer than the limit could never be taken in.
      const bool fits = have < standing().applied[origin] + settings_.log_limit - settings_.log_limit / 8;
      in_some_log = in_some_log || (peer.status->start[origin] <= have && fits);
      if (!source || peer.status->applied[origin] > peers_[*source].status->applied[origin]) source = seat;
    });
    if (in_some_log) source.reset();
  }
  return source;
}

void Instance::abandon_fetch() {
  fetch_.reset();
  content_at_ = now();
  for (size_t origin = 0; origin < Seat::kMost; origin++) {
    if (logs_[origin].start() > standing().applied[origin])
      logs_[origin].truncate(standing().applied[origin]);
  }
}

void Instance::follow_fetch() {
  if (fetch_) {
    if (now() - fetch_->moved_at > kFetchPatience) abandon_fetch();
    return;
  }
  const std::optional<uint8_t> source = choose_source();
  if (!source) content_at_ = now();
  // Meanwhile a nearer source may be heard, or a status prove to have been old.
  if (!source || now() - content_at_ < (standing().based ? kSourcePatience : kSourcePatience / 10)) return;
  fetch_ = Fetch{*source, static_cast<uint32_t>(random_()) | 1, 0, now()};
  peers_[*source].owed = true;
}

void Instance::take_piece(uint8_t from, Reader& in) {
  const auto piece = codec::read<Piece>(in);
  if (!in.ok() || std::ranges::max(piece.from) > kFurthestPosition) return void(counters.malformed++);
  if (!fetch_ || fetch_->source != from || fetch_->name != piece.fetch) return;
  if (fetch_->pieces != 0 && piece.attempt != fetch_->attempt) return abandon_fetch();
  if (piece.number < fetch_->pieces) return;
  fetch_->attempt = piece.attempt;
  borrowed_ = true;
  counters.pieces++;
  round_.reset();
  if (piece.number != fetch_->pieces++ || !merge(in)) return abandon_fetch();
  fetch_->moved_at = now();
  // What is logged meanwhile is kept, to be applied afterwards.
  for (size_t origin = 0; origin < Seat::kMost && (piece.number == 0 || piece.last); origin++) {
    if (piece.from[origin] > logs_[origin].end()) logs_[origin].prune(piece.from[origin]);
  }
  if (!piece.last) return;
  amend([&](Standing& next) {
    next.based = true;
    next.applied = joined(next.applied, piece.from);
  });
  counters.snapshots++;
  peers_[from].copied = true;
  abandon_fetch();
  for_each_peer([](uint8_t, Peer& peer) { peer.owed = true; });
}

}  // namespace flowkeel::geo
