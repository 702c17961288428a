#include <flowkeel/annotated/part.hh>

#include <flowkeel/annotated/variable.hh>
#include <flowkeel/net/hash.hh>

namespace flowkeel::annotated {

void Part::queue(uint32_t slot) {
  if (slot >= flags_.size()) flags_.resize(slot + size_t{1});
  uint8_t& flags = flags_[slot];
  if ((flags & kQueued) == 0) queue_.push_back(slot);
  if ((flags & kUnmeasured) == 0 && slot_bound() == 0) unmeasured_.push_back(slot);
  flags |= kQueued | kUnmeasured;
  changed_ = true;
}

void Part::mark_late(uint32_t slot) {
  queue(slot);
  flags_[slot] |= kExcused;
}

void Part::mark(uint32_t slot) {
  mark_late(slot);
  variable_.marked();
}

void Part::mark_header() {
  variable_.cover(nullptr, 0);  // items may move
  changed_ = true;
  variable_.marked();
}

void Part::touch_all() {
  mark_header();
  for (uint32_t slot = 0, end = slots(); slot < end; slot++) mark(slot);
}

void Part::measure() {
  settle();
  for (uint32_t slot : unmeasured_) {
    size_t size = slot_size(slot);
    measured_ += size;
    largest_ = std::max(largest_, size);
    flags_[slot] &= ~kUnmeasured;
  }
  unmeasured_.clear();
}

size_t Part::changes_size() const {
  if (!changed_) return 0;
  const_cast<Part*>(this)->measure();
  return header_size() + sizeof(uint32_t) + measured_ + queue_.size() * slot_bound();
}

size_t Part::part_size(size_t bytes) const {
  size_t all = changes_size();
  return std::min(all, header_size() + sizeof(uint32_t) + std::min(all, bytes) + largest_ + slot_bound());
}

void Part::write_part(Writer& out, size_t bytes) {
  measure();
  write_header(out);
  uint8_t* count_at = out.position();
  out.put<uint32_t>(0);
  uint8_t* start = out.position();
  uint32_t count = 0;
  for (; !queue_.empty() && static_cast<size_t>(out.position() - start) <= bytes; queue_.pop_front()) {
    uint32_t slot = queue_.front();
    flags_[slot] &= kExcused;
    if (slot_size(slot) == 0) continue;
    write_slot(slot, out);
    count++;
  }
  store(count_at, count);
  changed_ = !queue_.empty();
  if (!changed_) largest_ = measured_ = 0;
  if (measured_ != 0) measured_ -= out.position() - start;
  variable_.logged();
}

bool Part::apply_changes(Reader& in) {
  keep_initial();
  audited_.reset();
  applying_ = true;
  if (std::exchange(pristine_, false)) blank();
  bool good = read_header(in);
  for (uint32_t count = in.get<uint32_t>(); count > 0 && good && in.ok(); count--) good = read_slot(in);
  applying_ = false;
  return good && in.ok();
}

bool Part::copy(uint32_t& cursor, size_t bytes) {
  // A master may run input after its first snapshot and before it is resumed.
  if (partition().repeatable()) keep_initial();
  changed_ = true;
  for (size_t marked = 0; cursor < slots() && marked <= bytes; cursor++) {
    size_t size = slot_size(cursor);
    if (size != 0) queue(cursor);
    marked += std::max<size_t>(size, 1);
  }
  return cursor >= slots();
}

void Part::keep_initial() {
  if (initial_ || !started_) return;
  std::vector<uint8_t> bytes(header_size() + sizeof(uint32_t));
  Writer header(bytes.data());
  write_header(header);
  size_t count_at = header.position() - bytes.data();
  uint32_t count = 0;
  for (uint32_t slot = 0, end = slots(); slot < end; slot++) {
    size_t size = is_blank(slot) ? 0 : slot_size(slot);
    if (size == 0) continue;
    bytes.resize(bytes.size() + size);
    Writer out(&bytes[bytes.size() - size]);
    write_slot(slot, out);
    count++;
  }
  store(&bytes[count_at], count);
  initial_ = std::move(bytes);
}

void Part::forget_changes() {
  if (changed_) {
    settle();
    std::vector<uint8_t> header(header_size());
    Writer out(header.data());
    write_header(out);
  }
  flags_.clear();
  queue_.clear();
  unmeasured_.clear();
  largest_ = measured_ = 0;
  changed_ = false;
  variable_.cleared();
}

void Part::clear() {
  if (!started_) return;
  forget_changes();
  if (!initial_) return;
  Reader in(*initial_);
  pristine_ = true;
  apply_changes(in);
  pristine_ = true;
}

void Part::resume() {
  keep_initial();
  if (!std::exchange(pristine_, false)) return;
  changed_ = true;
  for (uint32_t slot = 0, end = slots(); slot < end; slot++) {
    if (!is_blank(slot)) queue(slot);
  }
  variable_.marked_at_start();
}

// A global stays where it is when its package does.
uint64_t Part::take_over(Object& old) {
  const auto* part = dynamic_cast<const Part*>(&old);
  return part != nullptr && part->value_ == value_ ? 0 : Object::take_over(old);
}

uint64_t Part::hash_slot(uint32_t slot) const {
  thread_local std::vector<uint8_t> bytes;
  bytes.resize(slot_size(slot));
  if (bytes.empty()) return 0;
  Writer out(bytes.data());
  write_slot(slot, out);
  return hash_bytes(bytes);
}

size_t Part::audit(bool forget) {
  settle();
  bool first = !audited_;
  std::vector<uint64_t>& known = first ? audited_.emplace() : *audited_;
  known.resize(slots());
  flags_.resize(std::max(flags_.size(), known.size()));
  size_t unmarked = 0;
  for (uint32_t slot = 0; slot < known.size(); slot++) {
    uint64_t hash = hash_slot(slot);
    unmarked += std::exchange(known[slot], hash) != hash && (flags_[slot] & kExcused) == 0 && !first;
    if (forget) flags_[slot] &= ~kExcused;
  }
  return unmarked;
}

}  // namespace flowkeel::annotated
