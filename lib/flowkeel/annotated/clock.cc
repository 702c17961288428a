#include <flowkeel/annotated/clock.hh>

#include <flowkeel/net/hash.hh>
#include <flowkeel/state/journal.hh>

namespace flowkeel::annotated {

int64_t Clock::read(Scale scale, int64_t local) {
  if (!used_.load(std::memory_order_relaxed)) used_ = changed_ = true;
  int64_t reading = observed(local + offset(scale));
  if (replaying()) catch_up(scale, reading - local);
  return reading;
}

void Clock::catch_up(Scale scale, int64_t offset) {
  int64_t known = offsets_[scale].load(std::memory_order_relaxed);
  while (known < offset && !offsets_[scale].compare_exchange_weak(known, offset)) {
  }
}

uint64_t Clock::schema() const { return hash_text("clock"); }

void Clock::clear() {
  for (auto& offset : offsets_) offset = 0;
  changed_ = set_ = false;
}

// The first record sets every copy's offsets, though the element may not have read a clock yet.
void Clock::resume() {
  if (!std::exchange(set_, true)) changed_ = true;
}

void Clock::write_changes(Writer& out) {
  for (Scale scale : {kNanoseconds, kCycles}) out.put(now(scale));
  changed_ = false;
}

bool Clock::apply_changes(Reader& in) {
  for (Scale scale : {kNanoseconds, kCycles}) {
    int64_t offset = in.get<int64_t>() - sources_[scale]();
    // The record that was quickest to arrive tells the time best. Cycles pass at each server's own rate.
    if (!set_ || scale == kCycles) offsets_[scale] = offset;
    catch_up(scale, offset);
  }
  set_ = true;
  return in.ok();
}

}  // namespace flowkeel::annotated
