#include <flowkeel/state/slot_set.hh>

#include <algorithm>
#include <bit>

namespace flowkeel {

void SlotSet::reset(uint32_t capacity) {
  used_.assign(capacity / 64 + 1, 0);
  full_.assign(used_.size() / 64 + 1, 0);
  first_open_ = size_ = extent_ = 0;
}

uint32_t SlotSet::lowest_free() {
  while (full_[first_open_] == UINT64_MAX) first_open_++;
  uint32_t word = first_open_ * 64 + std::countr_one(full_[first_open_]);
  return word * 64 + std::countr_one(used_[word]);
}

void SlotSet::insert(uint32_t slot) {
  uint32_t word = slot / 64;
  used_[word] |= uint64_t{1} << slot % 64;
  if (used_[word] == UINT64_MAX) full_[word / 64] |= uint64_t{1} << word % 64;
  size_++;
  extent_ = std::max(extent_, slot + 1);
}

void SlotSet::erase(uint32_t slot) {
  uint32_t word = slot / 64;
  used_[word] &= ~(uint64_t{1} << slot % 64);
  full_[word / 64] &= ~(uint64_t{1} << word % 64);
  first_open_ = std::min(first_open_, word / 64);
  size_--;
}

}  // namespace flowkeel
