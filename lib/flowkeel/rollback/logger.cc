#include <flowkeel/rollback/logger.hh>

namespace flowkeel::rollback {

Logger::Logger(const Tuning& tuning, std::span<const Post> posts, const Witnesses& witnesses)
    : tuning_(tuning), witnesses_(witnesses), arrivals_(posts.size()) {
  for (const Post& post : posts) shards_.emplace_back(*this, shards_.size(), post);
}

void Logger::pair(Pairing pairing, Micros now) {
  if (pairing == pairing_) return;
  // In turn, so that every shard ends on the same snapshot.
  for (LoggerShard& shard : shards_) shard.read_output();
  for (LoggerShard& shard : shards_) shard.release(now);
  pairing_ = pairing;
  for (LoggerShard& shard : shards_) shard.pair(pairing, now);
}

bool Logger::has_cut(uint64_t number) const {
  return std::ranges::all_of(arrivals_, [&](const Arrival& arrival) { return arrival.cut >= number; });
}

bool Logger::synced() const { return has_cut(1); }

LoggerShard::LoggerShard(Logger& logger, uint8_t number, Post post)
    : logger_(logger),
      number_(number),
      post_(post),
      arrival_(logger.arrivals_[number]),
      input_(logger.tuning_),
      releaser_(logger.tuning_, logger.arrivals_, post.host, post.drops, logger.witnesses_.duplicates) {}

const Spool& LoggerShard::spool(size_t stream) const {
  return stream == index(StreamId::kInput) ? input_.spool() : archive_.spool(static_cast<StreamId>(stream));
}

void LoggerShard::pair(Pairing pairing, Micros now) {
  if (Bytes fatal = input_.change_master(senders_[index(StreamId::kInput)].furthest()); !fatal.empty()) {
    post_.drops.count(Drop::kQuarantined);
    if (logger_.witnesses_.quarantined) logger_.witnesses_.quarantined(fatal);
  }
  archive_.discard_staged();
  releaser_.discard_held();
  arrival_.steps = arrival_.cut = arrival_.awaited_cut = snapshots_ = 0;
  output_.open(pairing, StreamId::kOutput, 0);
  read_ = packets_ = 0;

  Cut snapshot = archive_.stored() != nullptr ? *archive_.stored() : Cut{};
  offer_ = {pairing, static_cast<uint8_t>(logger_.shards_.size()), archive_.stored() != nullptr,
            snapshot.schema, snapshot.progress};
  for (size_t i = 0; i < kStreamsToMaster; i++) {
    offer_.from[i] = spool(i).begin();
    offer_.to[i] = i == index(StreamId::kInput) ? input_.suspect_until() : spool(i).end();
    senders_[i] = Sender(pairing, static_cast<StreamId>(i), offer_.from[i]);
  }
  offered_ = false;
  if (archive_.stored() == nullptr) stored_at_ = now;
}

void LoggerShard::take(Side side, Bytes packet) {
  Drop drop = input_.add(side, packet, archive_.spool(StreamId::kRecords).size());
  if (drop != Drop::kNone) post_.drops.count(drop);
}

void LoggerShard::on_chunk(const Chunk& chunk, Bytes bytes) {
  if (chunk.pairing == offer_.pairing) output_.on_chunk(chunk.position, bytes);
}

void LoggerShard::on_credit(const Credit& credit) {
  if (credit.pairing == offer_.pairing) senders_[index(credit.stream)].on_credit(credit);
}

void LoggerShard::read_output() {
  uint64_t steps = arrival_.steps;
  uint64_t cut = arrival_.cut;
  while (std::optional<Entry> entry = Entry::read(output_.bytes_from(read_))) {
    if (!entry->is_packet()) {
      read_entry(*entry);
      packets_ = read_ + entry->size;
    }
    read_ += entry->size;
  }
  bool has_cut = arrival_.cut != cut;
  if (!has_cut && arrival_.steps == steps) return;
  for (LoggerShard& other : logger_.shards_) {
    if (&other != this && (has_cut || other.arrival_.waits)) other.post_.host.wake();
  }
}

void LoggerShard::read_entry(const Entry& entry) {
  Reader in(entry.body);
  switch (entry.kind) {
    case Kind::kOwnPiece:
    case Kind::kSharedPiece:
      archive_.add_piece(entry.kind == Kind::kSharedPiece, entry.body);
      break;
    case Kind::kSweep:
      archive_.begin_sweep(in.get<StreamId>() == StreamId::kSharedState);
      break;
    case Kind::kCut:
      archive_.stage(codec::read<Cut>(in));
      arrival_.cut = archive_.staged()->number;
      break;
    case Kind::kAbout:
      input_.announced(in.get<Position>());
      break;
    case Kind::kUnrecorded:
    case Kind::kCommit: {
      if (entry.kind == Kind::kCommit) in.take(in.get<uint8_t>() * sizeof(uint64_t));
      Bytes record = Reader(in).rest();
      auto after = codec::read<Progress>(in);
      if (entry.kind == Kind::kCommit) {
        archive_.add_record(record);
        if (after.steps != arrival_.steps.load(std::memory_order_relaxed)) arrival_.steps = after.steps;
      } else {
        arrival_.awaited_cut = arrival_.cut + 1;
      }
      input_.ran(after.input);
      releaser_.hold({after.transaction, packets_, read_});
      break;
    }
    default:
      break;
  }
  if (!in.ok()) post_.drops.count(Drop::kMalformed);
}

void LoggerShard::release(Micros now) {
  const Cut* cut = archive_.staged();
  bool whole = cut != nullptr && logger_.has_cut(cut->number);
  uint64_t saved = whole ? cut->progress.transaction : 0;
  releaser_.release(output_, saved);
  // Raised before it looks again, so that steps which arrive in between are not missed.
  if (bool waits = releaser_.first() != nullptr; waits != arrival_.waits.load(std::memory_order_relaxed)) {
    arrival_.waits = waits;
    if (waits) releaser_.release(output_, saved);
  }
  output_.drop_before(releaser_.first() != nullptr ? releaser_.first()->packets : packets_);
  if (!whole) return;

  releaser_.forget_up_to(cut->progress.transaction, snapshots_ == 0);
  if (cut->progress.steps > arrival_.steps) arrival_.steps = cut->progress.steps;
  input_.drop_before(cut->progress.input);
  if (snapshots_ == 0 && number_ == 0) post_.host.wake_node();
  snapshots_ = cut->number;
  stored_at_ = now;
  archive_.store();
}

void LoggerShard::work(chain::Link& master, bool pulse, Micros now) {
  const Tuning& tuning = logger_.tuning_;
  read_output();
  release(now);
  input_.watch(snapshots_ != 0, now);

  if (!senders_[index(StreamId::kInput)].answered() && (pulse || !offered_)) master.send(offer_);
  offered_ = true;
  // The oldest transaction that waits anywhere needs only the first that each other shard has not released.
  // One that waits for a snapshot needs all that there is, but then the master has stopped running input.
  auto awaits_snapshot = [&](const Arrival& arrival) { return arrival.awaited_cut > snapshots_; };
  bool holds = releaser_.first() != nullptr && std::ranges::none_of(logger_.arrivals_, awaits_snapshot);
  Position limit = output_.end() + 2 * tuning.window;
  output_.grant(master, holds ? std::min(limit, output_.begin() + tuning.hold_limit) : limit, pulse,
                snapshots_);
  for (size_t i = 0; i < kStreamsToMaster; i++) {
    bool is_input = i == index(StreamId::kInput);
    if (!is_input && snapshots_ != 0) continue;
    senders_[i].send(master, spool(i), is_input ? spool(i).end() : offer_.to[i], tuning.window);
    if (pulse && tuning.safeguards.tail_probes) senders_[i].probe(master);
  }
}

}  // namespace flowkeel::rollback
