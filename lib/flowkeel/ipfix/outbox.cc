#include <flowkeel/ipfix/outbox.hh>

#include <flowkeel/state/journal.hh>

namespace flowkeel::ipfix {

void Outbox::set_open(bool open) {
  std::lock_guard lock(mutex_);
  open_ = open;
  if (open) return;
  waiting_.clear();
  safe_ = 0;
}

void Outbox::add(const Record& record) {
  if (!is_open() || replaying() || !partition().writable()) return;
  std::lock_guard lock(mutex_);
  if (waiting_.size() < kCapacity) {
    waiting_.push_back({record, partition().ticket()});
  } else {
    overflows_++;
  }
}

size_t Outbox::size() const {
  std::lock_guard lock(mutex_);
  return waiting_.size();
}

void Outbox::note_safe() {
  while (safe_ < waiting_.size() && partition().is_safe(waiting_[safe_].ticket)) safe_++;
}

void Outbox::take(std::vector<Record>& out, size_t most) {
  std::lock_guard lock(mutex_);
  note_safe();
  for (; most > 0 && safe_ > 0; most--, safe_--) {
    out.push_back(waiting_.front().record);
    waiting_.pop_front();
  }
}

void Outbox::end_term() {
  std::lock_guard lock(mutex_);
  note_safe();
  waiting_.resize(safe_);
}

// Both graphs are at rest, and neither is in a chain.
uint64_t Outbox::take_over(Object& old) {
  auto* former = dynamic_cast<Outbox*>(&old);
  if (former == nullptr) return 0;
  if (is_open()) waiting_.swap(former->waiting_);
  former->set_open(false);
  return 0;
}

}  // namespace flowkeel::ipfix
