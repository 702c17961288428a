#include "tests/sim/rollback/race.hh"

namespace flowkeel::sim::recovery {

bool Cell::try_lock() {
  if (held() && holder_ != current_journal) return false;
  holder_ = current_journal;
  if (depth_++ == 0) version_++;
  return true;
}

void Cell::wait_and_lock() {
  while (!try_lock()) preempt_(true);
}

void Cell::lock() {
  preempt_(false);
  order_.will_lock();
  wait_and_lock();
  order_.locked();
}

bool Cell::attempt() {
  preempt_(false);
  return order_.attempt([this] { return try_lock(); }, [this] { wait_and_lock(); });
}

void Cell::unlock() {
  preempt_(false);
  order_.will_unlock();
  preempt_(false);
  if (--depth_ == 0) version_++;
}

Cell::Contents Cell::write(uint64_t event) {
  if (!partition().writable()) return contents_;
  contents_ = {history_.extend(contents_.value, event), contents_.writes + 1};
  changed_ = true;
  if (current_journal == nullptr) partition().note_stray_write();
  return contents_;
}

uint64_t Cell::read_without_lock() {
  for (;;) {
    if (current_journal->phase() == Journal::Phase::kFinishing) {
      lock();
      unlock();
    }
    while (!replaying() && held()) preempt_(true);
    uint32_t version = version_;
    preempt_(false);
    uint64_t value = observed(contents_.value);
    if (observed(version != version_)) continue;
    preempt_(false);
    if (order_.was_read()) return value;
  }
}

void Cell::clear() {
  contents_ = {initial_};
  changed_ = false;
}

void Cell::write_changes(Writer& out) {
  out.put(contents_);
  changed_ = false;
}

bool Cell::apply_changes(Reader& in) {
  contents_ = in.get<Contents>();
  return in.ok();
}

Race::Race(rollback::Master& master, History& history, Preempt preempt, uint64_t seed)
    : dice_(seed), preempt_(std::move(preempt)) {
  for (size_t i = 0; i < kCells; i++)
    master.shared_state().add("cell " + std::to_string(i), cells_.emplace_back(i + 1, history, preempt_));
  master.add_input("race", *this);
}

// What it has seen so far goes into the new value.
void Race::write(size_t cell, Label& label) {
  Cell::Contents contents = cells_[cell].write(hash_key(label, observed(dice_.next())));
  label.shared[cell] = contents.value;
  if (cell == kCounter) label.ticket = contents.writes;
}

void Race::take_ticket(Label& label) {
  std::lock_guard held(cells_[kCounter]);
  write(kCounter, label);
}

void Race::process(Label& label) {
  switch (hash_key(label.number, 0) % 8) {
    case 0:
      return take_ticket(label);
    case 1: {
      std::lock_guard outer(cells_[kCounter]);
      std::lock_guard inner(cells_[kMiddle]);
      write(kMiddle, label);
      return take_ticket(label);
    }
    case 2: {
      std::lock_guard outer(cells_[kCounter]);
      label.shared[kCounter] = contents(kCounter).value;
      std::lock_guard middle(cells_[kMiddle]);
      std::lock_guard inner(cells_[kPublished]);
      return write(kPublished, label);
    }
    case 3: {
      std::lock_guard outer(cells_[kPublished]);
      write(kPublished, label);
      if (!cells_[kCounter].attempt()) return;
      take_ticket(label);
      return cells_[kCounter].unlock();
    }
    case 4:
      label.shared[kPublished] = cells_[kPublished].read_without_lock();
      return;
    case 5: {
      std::lock_guard held(cells_[kMiddle]);
      return write(kMiddle, label);
    }
    default:
      return;
  }
}

void Race::run(Bytes argument) {
  Label label{};
  label.number = hash_bytes(argument);
  process(label);
}

void Race::stray() {
  if (!cells_[kMiddle].held()) cells_[kMiddle].write(dice_.next());
}

}  // namespace flowkeel::sim::recovery
