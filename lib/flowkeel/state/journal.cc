#include <flowkeel/state/journal.hh>

namespace flowkeel {

thread_local constinit Journal* current_journal = nullptr;
JournalSafeguards journal_safeguards;

void Journal::join(std::span<Journal* const> all, unsigned shard, Waiter& waiter) {
  all_ = all;
  shard_ = shard;
  waiter_ = &waiter;
}

void Journal::start_recording() {
  phase_ = Phase::kRecording;
  for (size_t i = 0; i < all_.size(); i++) known_[i] = all_[i]->steps();
}

void Journal::start_replaying(uint64_t steps) {
  phase_ = Phase::kReplaying;
  replayed_.store(steps, std::memory_order_release);
}

void Journal::start_finishing() { phase_ = Phase::kFinishing; }

void Journal::begin_record() {
  accesses_ = 0;
  pals_.clear();
  values_.clear();
}

void Journal::begin_replay(Bytes pals, Bytes values) {
  accesses_ = 0;
  logged_pals_ = pals;
  logged_values_ = Reader(values);
}

bool Journal::end_replay(uint64_t steps) {
  if (phase_ != Phase::kReplaying) return true;
  // Whatever went wrong here, those who wait for this transaction's steps can go on.
  bool same_steps = replayed_.exchange(steps, std::memory_order_acq_rel) == steps;
  return same_steps && logged_pals_.empty() && logged_values_.ok() && logged_values_.empty();
}

bool Journal::blocked() const {
  if (contended_ != nullptr) return contended_->holder_.load(std::memory_order_acquire) != nullptr;
  return phase_ == Phase::kReplaying && awaited_ != nullptr &&
         all_[awaited_->shard]->replayed_.load(std::memory_order_acquire) < awaited_->step;
}

void Journal::observe(void* value, size_t size) {
  if (!journal_safeguards.values) return;
  auto* bytes = static_cast<uint8_t*>(value);
  if (phase_ == Phase::kRecording) {
    values_.insert(values_.end(), bytes, bytes + size);
  } else if (phase_ == Phase::kReplaying) {
    Writer(bytes).put_bytes(logged_values_.take(size));
  }
}

void Journal::note(const Order& order) {
  accesses_++;
  Mark mark = order.released_.load(std::memory_order_acquire);
  unsigned shard = mark % kMostShards;
  uint64_t step = mark / kMostShards;
  if (shard == shard_ || step <= known_[shard] || !journal_safeguards.order) return;
  known_[shard] = step;
  pals_.resize(pals_.size() + kPalSize);
  Writer out(&pals_[pals_.size() - kPalSize]);
  out.put(accesses_);
  out.put<uint8_t>(shard);
  out.put(step);
}

void Journal::follow_log() {
  if (phase_ != Phase::kReplaying) return;
  Reader in(logged_pals_);
  Pal pal{in.get<uint32_t>(), in.get<uint8_t>(), in.get<uint64_t>()};
  if (++accesses_ != pal.access || !in.ok() || pal.shard >= all_.size()) return;
  logged_pals_ = in.rest();
  awaited_ = &pal;
  while (blocked()) waiter_->yield();
  awaited_ = nullptr;
}

// Shards may share a thread, so a replay never waits in the lock itself.
void Journal::await(Order& order) {
  if (order.holder_.load(std::memory_order_relaxed) == this) return;
  follow_log();
  contended_ = &order;
  for (Journal* none = nullptr; !order.holder_.compare_exchange_strong(none, this, std::memory_order_acquire);
       none = nullptr) {
    waiter_->yield();
  }
  contended_ = nullptr;
}

// An attempt never waits for a holder. It may be out of the locks' order, and once the log has ended nothing else
// keeps that from being a deadlock.
bool Journal::claim(Order& order) {
  Journal* holder = order.holder_.load(std::memory_order_acquire);
  bool taken = holder == nullptr || holder == this;
  observe(&taken, sizeof taken);
  if (phase_ == Phase::kReplaying && !taken) return false;
  if (holder == this) return true;
  follow_log();
  Journal* none = nullptr;
  if (order.holder_.compare_exchange_strong(none, this, std::memory_order_acquire)) return true;
  waiter_->yield();
  return false;
}

void Journal::release(Order& order) {
  if (phase_ != Phase::kRecording) {
    order.holder_.store(nullptr, std::memory_order_release);
    replayed_.fetch_add(1, std::memory_order_acq_rel);
    return;
  }
  uint64_t step = steps_.load(std::memory_order_relaxed) + 1;
  steps_.store(step, std::memory_order_release);
  order.released_.store(step * kMostShards + shard_, std::memory_order_release);
}

}  // namespace flowkeel
