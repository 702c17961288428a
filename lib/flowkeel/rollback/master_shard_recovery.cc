// The part of MasterShard that restores a snapshot and replays the log.
#include <flowkeel/rollback/master.hh>

namespace flowkeel::rollback {
namespace {

// Transactions that a replay runs before frames and ticks get their turn.
constexpr unsigned kReplayTurn = 16;

}  // namespace

void MasterShard::on_offer(const Offer& offer) {
  if (offer.pairing != master_.pairing_ || listens_ || master_.phase() != Master::Phase::kRestoring) return;
  if (offer.shards != master_.shards_.size() || (offer.has_snapshot && offer.schema != master_.schema())) {
    fault_ = Fault::kSchema;
    return;
  }
  offer_ = offer;
  listens_ = true;
  for (size_t i = 0; i < kStreamsToMaster; i++)
    receivers_[i].open(offer.pairing, static_cast<StreamId>(i), offer.from[i]);
  transaction_ = offer.snapshot.transaction;
  suspect_until_ = offer.to[index(StreamId::kInput)];
  post_.host.wake_node();
}

size_t MasterShard::recovery_bytes() const {
  size_t bytes = 0;
  for (size_t i = 0; offer_ && i < index(StreamId::kInput); i++)
    bytes += master_.recovering() ? receivers_[i].end() - offer_->from[i] : offered(static_cast<StreamId>(i));
  return bytes;
}

void MasterShard::restore() {
  if (!offer_ || fault_ != Fault::kNone || restored()) return;
  for (StreamId part : {StreamId::kOwnState, StreamId::kSharedState}) {
    Receiver& pieces = receiver(part);
    if (pieces.bytes().empty()) continue;
    auto turn = master_.turn();
    Partition& state = part == StreamId::kOwnState ? state_ : master_.shared_;
    for (Bytes bytes; (bytes = pieces.bytes()).size() >= Partition::kRecordHeader;) {
      size_t size = load<uint32_t>(bytes.data());
      if (size > bytes.size()) break;
      if (size < Partition::kRecordHeader || !state.apply_record(bytes.first(size))) {
        fault_ = Fault::kBadSnapshot;
        return;
      }
      pieces.drop_before(pieces.begin() + size);
    }
  }
  if (restored()) post_.host.wake_node();
}

bool MasterShard::restored() const {
  return offer_ && has_all(StreamId::kOwnState) && has_all(StreamId::kSharedState);
}

void MasterShard::start_replay() {
  snapshots_.build_on(offered(StreamId::kOwnState));
  journal_.start_replaying(offer_->snapshot.steps);
  replay_.emplace([this] {
    for (unsigned count = 1; journal_.phase() == Journal::Phase::kReplaying; count++) {
      std::optional<Record> record = next_record();
      if (record) replay_one(*record);
      if (!record || count % kReplayTurn == 0) replay_->yield();
    }
  });
}

void MasterShard::advance_replay() {
  if (replay_ended()) return;
  auto can_go_on = [&] {
    if (in_transaction_) return !journal_.blocked();
    return journal_.phase() == Journal::Phase::kFinishing || next_record().has_value();
  };
  if (can_go_on()) {
    replay_->resume();
    if (replay_->done() || (!in_transaction_ && has_all(StreamId::kRecords))) post_.host.wake_node();
  }
  if (in_transaction_) return post_.host.wait_for_others();
  unfinished_ = !replay_->done() && can_go_on();
}

size_t MasterShard::size_of_next_record() const {
  Reader in(receiver(StreamId::kRecords).bytes());
  return codec::read<Record>(in).size();
}

// Nothing unless it has come whole with its packets, and there is room for what it will send.
std::optional<Record> MasterShard::next_record() const {
  Bytes bytes = receiver(StreamId::kRecords).bytes();
  Reader in(bytes);
  auto record = codec::read<Record>(in);
  bool ready =
      in.ok() && record.size() <= bytes.size() && record.after.input <= receiver(StreamId::kInput).end();
  return ready && has_room() ? std::optional(record) : std::nullopt;
}

void MasterShard::replay_one(const Record& record) {
  Receiver& records = receiver(StreamId::kRecords);
  Bytes whole = records.bytes().first(record.size());
  record_.assign(whole.begin() + codec::size<Record>(), whole.end());
  records.drop_before(records.begin() + whole.size());
  Reader in(record_);
  Bytes argument = in.take(record.argument_size);
  Bytes pals = in.take(record.pals_size);
  journal_.begin_replay(pals, in.rest());

  in_transaction_ = true;
  Receiver& input = receiver(StreamId::kInput);
  for (gather(SIZE_MAX, record.after.input); input.begin() < record.after.input;) {
    replay_->yield();  // for want of a packet buffer
    if (journal_.phase() != Journal::Phase::kReplaying) break;
    gather(SIZE_MAX, record.after.input);
  }
  replayed_.inputs += batch_.size();
  replayed_.transactions++;
  execute(record, argument);
  in_transaction_ = false;
  if (!journal_.end_replay(record.after.steps)) replayed_.diverged++;
  Entry::add_value(out_, Kind::kUnrecorded, Progress{transaction_, input.begin(), 0});
}

// From inside a transaction.
void MasterShard::yield() {
  current_journal = nullptr;
  current_shard = 0;
  replay_->yield();
  current_journal = &journal_;
  current_shard = number_;
}

bool MasterShard::replay_stopped() const {
  return in_transaction_ ? journal_.blocked() : has_all(StreamId::kRecords);
}

}  // namespace flowkeel::rollback
