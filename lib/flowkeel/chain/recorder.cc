#include <flowkeel/chain/recorder.hh>

namespace flowkeel::chain {
namespace {

bool has_changes(const Partition& state) {
  return state.logged() && state.record_size() > Partition::kRecordHeader;
}

}  // namespace

Recorder::Recorder(Copy& copy, Epoch term, Micros now)
    : copy_(copy),
      shared_(copy.shared),
      keeps_shared_(shared_ != nullptr && copy.shard == 0),
      term_(term),
      took_over_at_(now),
      time_base_(copy.state.now()) {
  if (keeps_shared_) shared_->time_base = shared_->state.now();
}

Shared::Lock Recorder::begin(Micros now) {
  auto elapsed = static_cast<Millis>((std::max(now, took_over_at_) - took_over_at_) / 1000);
  copy_.state.set_time(time_base_ + elapsed);
  copy_.state.begin_transaction();
  if (shared_ == nullptr) return {};
  Shared::Lock lock(shared_->mutex);
  shared_->state.set_time(shared_->time_base + elapsed);
  shared_->state.set_positions(shared_->committed, shared_->written);
  shared_->state.begin_transaction();
  return lock;
}

bool Recorder::end() {
  bool depends = shared_ != nullptr && shared_->state.depended();
  if (depends || (shared_ != nullptr && has_changes(shared_->state))) {
    write_linked();
  } else if (has_changes(copy_.state)) {
    write_plain();
  }
  return depends;
}

void Recorder::write_plain() {
  copy_.log.extend(copy_.state.write_record(copy_.log.reserve(copy_.state.record_size())));
}

template <class WriteShared>
void Recorder::link(size_t most, WriteShared write_shared) {
  uint8_t* record = copy_.log.reserve(Record::kLinkHeader + most + copy_.state.record_size());
  size_t size = Record::kLinkHeader;
  size += write_shared(record + size);
  size += copy_.state.write_record(record + size);
  LinkId id = LinkId{term_} << 32 | static_cast<uint32_t>(++shared_->written);
  Writer out(record);
  out.put<uint32_t>(size | Record::kLinked);
  out.put(std::exchange(shared_->applied, id));
  out.put(id);
  copy_.log.extend(size);
  links_.emplace_back(copy_.log.end(), shared_->written);
  shared_->state.set_positions(shared_->committed, shared_->written);
}

void Recorder::write_linked() {
  if (shared_ == nullptr) return;
  link(shared_->state.record_size(), [&](uint8_t* out) { return shared_->state.write_record(out); });
}

void Recorder::write_clock() { keeps_shared_ ? write_linked() : write_plain(); }

void Recorder::set_logged(bool logged) {
  auto mode = logged ? Partition::Mode::kLogged : Partition::Mode::kLocal;
  copy_.state.set_mode(mode);
  if (shared_ != nullptr) shared_->state.set_mode(mode);
}

// A replica acknowledges a linked record only once it has all those before it, so one commit covers them all.
void Recorder::set_committed(Position committed) {
  copy_.state.set_positions(committed, copy_.log.end());
  for (; !links_.empty() && links_.front().first <= committed; links_.pop_front()) {
    uint64_t known = shared_->committed;
    while (known < links_.front().second &&
           !shared_->committed.compare_exchange_weak(known, links_.front().second)) {
    }
  }
}

void Recorder::expire() {
  copy_.state.expire();
  if (keeps_shared_) shared_->state.expire();
}

bool Recorder::copy(CopyCursor& cursor, size_t bytes) {
  bool done = copy_.state.copy(cursor.own, bytes);
  if (done && keeps_shared_) {
    done = shared_->state.copy(cursor.shared, bytes);
    write_linked();
  } else {
    write_plain();
  }
  return done;
}

void Recorder::start_audit(uint32_t id) {
  copy_.state.start_audit(id);
  if (keeps_shared_) shared_->state.start_audit(id);
}

bool Recorder::audit(uint32_t slots) {
  end();
  if (!copy_.state.audit().done) {
    copy_.state.write_audit_record(copy_.log.reserve(Partition::kAuditRecord), slots);
    copy_.log.extend(Partition::kAuditRecord);
    return copy_.state.audit().done && !keeps_shared_;
  }
  link(Partition::kAuditRecord, [&](uint8_t* out) {
    shared_->state.write_audit_record(out, slots);
    return Partition::kAuditRecord;
  });
  return shared_->state.audit().done;
}

}  // namespace flowkeel::chain
