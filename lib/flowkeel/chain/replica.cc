#include <flowkeel/chain/replica.hh>

namespace flowkeel::chain {
namespace {

History read_history(Bytes bytes) {
  History history;
  for (Reader in(bytes); !in.empty() && history.terms.size() < History::kLongest;) {
    auto term = in.get<Epoch>();
    history.terms.push_back({term, in.get<Position>()});
  }
  return history;
}

}  // namespace

Replica::Replica(Copy& copy, Epoch since, Host& host)
    : copy_(copy),
      host_(host),
      since_(since),
      schema_(copy.schema()),
      complete_(copy.log.end()),
      whole_(complete_) {
  copy_.state.set_mode(Partition::Mode::kDormant);
  copy_.log.drop_before(complete_);
  if (copy_.shared == nullptr) return;
  copy_.shared->state.set_mode(Partition::Mode::kDormant);
  copy_.shared->replicas.push_back(this);
}

Replica::~Replica() {
  if (copy_.shared != nullptr) std::erase(copy_.shared->replicas, this);
}

void Replica::follow(Stream stream, Link* head) {
  head_ = head;
  if (stream.term == stream_.term) return;
  stream_ = stream;
  following_ = synced_ = owes_ack_ = false;
  started_ = {};
  committed_ = beyond_ = 0;
  copy_.log.drop_from(whole_);
  // Records may yet be cut from any shard's log, so what depends on what must be worked out afresh.
  complete_ = copy_.log.begin();
  if (copy_.shared == nullptr) return;
  copy_.shared->complete = copy_.shared->applied;
  copy_.shared->attempt = 0;
}

bool Replica::start_copy(const CopyStart& start) {
  if (Shared* shared = copy_.shared) {
    Shared::Lock lock(shared->mutex);
    if (start.attempt < shared->attempt) return false;
    if (start.attempt > shared->attempt) {
      shared->forget();
      shared->attempt = start.attempt;
      shared->applied = shared->complete = start.after_link;
    }
  }
  copy_.forget();
  copy_.log.restart(start.position);
  complete_ = whole_ = start.position;
  started_ = start;
  synced_ = false;
  return true;
}

void Replica::join(const Probe& probe, History history) {
  if (probe.copy.attempt != 0) {
    if (!start_copy(probe.copy)) return;
  } else {
    std::optional<Position> agreed = copy_.history.agrees_until(history);
    if (fault_ != Fault::kNone) return;
    if (!agreed || *agreed < copy_.log.begin()) {
      fault_ = Fault::kNoCopy;
      return;
    }
    whole_ = std::min(whole_, *agreed);
    copy_.log.drop_from(whole_);
  }
  copy_.history = std::move(history);
  following_ = true;
  fault_ = Fault::kNone;
}

void Replica::on_probe(const Probe& probe, Bytes history, Micros now) {
  if (probe.since != since_ || probe.copy.attempt < started_.attempt) return;
  if (probe.schema != schema_) {
    fault_ = Fault::kSchema;
  } else if (!following_ || probe.copy.attempt > started_.attempt) {
    join(probe, read_history(history));
    if (fault_ == Fault::kNone && probe.copy.attempt != started_.attempt) return;
  }
  committed_ = std::max(committed_, probe.committed);
  advance();

  Ack answer = ack();
  if (fault_ == Fault::kNone) {
    synced_ = synced_ || probe.synced;
    // The head times its lease from before this moment. The extra sixteenth covers clock drift.
    copy_.promised_until = std::max(copy_.promised_until, now + probe.lease + probe.lease / 16);
    answer.granted = probe.sent_at;
  }
  head_->send_control(answer);
}

void Replica::on_log(const LogBytes& message, Bytes bytes) {
  if (!following_ || fault_ != Fault::kNone) return;
  Log& log = copy_.log;
  owes_ack_ = true;
  committed_ = std::max(committed_, message.committed);
  if (message.position > log.end()) {
    if (beyond_ == 0) beyond_ = message.position;
    return;
  }
  log.append(bytes.subspan(std::min<Position>(bytes.size(), log.end() - message.position)));
  beyond_ = 0;
  while (log.end() - whole_ >= sizeof(uint32_t)) {
    size_t size = Record::size_at(log, whole_);
    if (size < Partition::kRecordHeader) fault_ = Fault::kBadRecord;
    if (size < Partition::kRecordHeader || size > log.end() - whole_) break;
    whole_ += size;
  }
  // Now, for the packets behind the log in this frame. Applying can wait until they and the ack have gone.
  while (complete_ < whole_ && complete_next()) {
  }
}

bool Replica::complete_next() {
  Record record(copy_.log, complete_);
  if (Shared* shared = copy_.shared; shared != nullptr && record.linked) {
    Shared::Lock lock(shared->mutex);
    if (shared->attempt != started_.attempt || shared->complete != record.previous) {
      shared->wait(host_);
      return false;
    }
    shared->complete = record.id;
    shared->wake_waiting();
  }
  complete_ += record.size;
  owes_ack_ = true;
  return true;
}

bool Replica::apply(const Record& record) {
  bool good = copy_.state.apply_record(record.own);
  if (record.linked) {
    good = good && copy_.shared != nullptr && copy_.shared->state.apply_record(record.shared);
    if (good) copy_.shared->applied = record.id;
  }
  if (!good) fault_ = Fault::kBadRecord;
  return good;
}

bool Replica::apply_next() {
  Record record(copy_.log, copy_.log.begin());
  Shared::Lock lock;
  if (Shared* shared = copy_.shared; shared != nullptr && record.linked) {
    lock = Shared::Lock(shared->mutex);
    if (shared->attempt != started_.attempt || shared->applied != record.previous) {
      shared->wait(host_);
      return false;
    }
    shared->wake_waiting();
  }
  if (!apply(record)) return false;
  copy_.log.drop_before(copy_.log.begin() + record.size);
  return true;
}

void Replica::advance() {
  if (!following_ || fault_ != Fault::kNone) return;
  while (complete_ < whole_ && complete_next()) {
  }
  while (copy_.log.begin() < std::min(committed_, complete_) && apply_next()) {
  }
}

Ack Replica::ack() const {
  return {stream_, since_, started_.attempt, copy_.log.end(), complete_, 0, 0, fault_};
}

void Replica::work() {
  advance();
  if (!std::exchange(owes_ack_, false)) return;
  Ack answer = ack();
  answer.beyond = std::exchange(beyond_, 0);
  head_->send(answer);
}

// During a promotion, complete_ marks what has been applied. Returns the linked record that it stops at.
std::optional<Record> Replica::apply_unlinked() {
  while (complete_ < whole_) {
    Record record(copy_.log, complete_);
    if (record.linked) return record;
    apply(record);
    complete_ += record.size;
  }
  return std::nullopt;
}

void Replica::prepare_promotion() {
  if (prepared_) return;
  std::vector<Replica*> shards = copy_.shared != nullptr ? copy_.shared->replicas : std::vector{this};
  for (Replica* shard : shards) shard->complete_ = shard->copy_.log.begin();
  for (;;) {
    // Two records can follow the same one if some shards have not yet heard of the last term. The later term's
    // is the one that can have been committed.
    Replica* next = nullptr;
    std::optional<Record> chosen;
    for (Replica* shard : shards) {
      std::optional<Record> record = shard->apply_unlinked();
      if (!record || copy_.shared == nullptr || record->previous != copy_.shared->applied) continue;
      if (chosen && chosen->id > record->id) continue;
      next = shard;
      chosen = record;
    }
    if (next == nullptr || !next->apply(*chosen)) break;
    next->complete_ += chosen->size;
  }
  // What was applied stays in the log: other replicas may lack it.
  for (Replica* shard : shards) {
    shard->copy_.log.drop_from(shard->complete_);
    shard->prepared_ = true;
  }
}

}  // namespace flowkeel::chain
