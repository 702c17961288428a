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

Replica::Replica(Copy& copy, Epoch since)
    : copy_(copy), since_(since), schema_(copy.state.schema()), complete_(copy.log.end()) {
  copy_.state.set_mode(Partition::Mode::kDormant);
  copy_.log.drop_before(complete_);
}

void Replica::follow(Stream stream, Link* head) {
  head_ = head;
  if (stream.term == stream_.term) return;
  stream_ = stream;
  following_ = synced_ = owes_ack_ = false;
  copy_from_ = beyond_ = 0;
  copy_.log.drop_from(complete_);
}

void Replica::join(const Probe& probe, History history) {
  if (probe.copy_from != 0) {
    copy_.forget();
    copy_.log.restart(probe.copy_from);
    copy_from_ = complete_ = probe.copy_from;
  } else {
    std::optional<Position> agreed = copy_.history.agrees_until(history);
    if (fault_ != Fault::kNone) return;
    if (!agreed || *agreed < copy_.log.begin()) {
      fault_ = Fault::kNoCopy;
      return;
    }
    complete_ = std::min(complete_, *agreed);
    copy_.log.drop_from(complete_);
  }
  copy_.history = std::move(history);
  following_ = true;
  fault_ = Fault::kNone;
}

void Replica::on_probe(const Probe& probe, Bytes history, Micros now) {
  if (probe.since != since_ || probe.copy_from < copy_from_) return;
  if (probe.schema != schema_) {
    fault_ = Fault::kSchema;
  } else if (!following_ || probe.copy_from > copy_from_) {
    join(probe, read_history(history));
  }
  if (following_) apply(probe.committed);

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
  if (message.position > log.end()) {
    if (beyond_ == 0) beyond_ = message.position;
    return;
  }
  log.append(bytes.subspan(std::min<Position>(bytes.size(), log.end() - message.position)));
  beyond_ = 0;
  while (log.end() - complete_ >= sizeof(uint32_t)) {
    auto size = load<uint32_t>(log.read(complete_, sizeof(uint32_t)).data());
    if (size < Partition::kRecordHeader) fault_ = Fault::kBadRecord;
    if (size < Partition::kRecordHeader || size > log.end() - complete_) break;
    complete_ += size;
  }
  apply(message.committed);
}

void Replica::apply(Position committed) {
  Log& log = copy_.log;
  while (fault_ == Fault::kNone && log.begin() < std::min(committed, complete_)) {
    auto size = load<uint32_t>(log.read(log.begin(), sizeof(uint32_t)).data());
    if (!copy_.state.apply_record(log.read(log.begin(), size))) fault_ = Fault::kBadRecord;
    log.drop_before(log.begin() + size);
  }
}

Ack Replica::ack() const { return {stream_, since_, copy_from_, copy_.log.end(), complete_, 0, 0, fault_}; }

void Replica::send_ack() {
  if (!std::exchange(owes_ack_, false)) return;
  Ack answer = ack();
  answer.beyond = std::exchange(beyond_, 0);
  head_->send(answer);
}

void Replica::prepare_promotion() {
  // The records stay in the log: other replicas may lack them.
  Log& log = copy_.log;
  log.drop_from(complete_);
  for (Position at = log.begin(); at < complete_;) {
    auto size = load<uint32_t>(log.read(at, sizeof(uint32_t)).data());
    copy_.state.apply_record(log.read(at, size));
    at += size;
  }
}

}  // namespace flowkeel::chain
