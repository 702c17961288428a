// Which slots of a table are in use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace flowkeel {

// A bitmap rather than a free list, because a replica fills slots in whatever order the log says and must be
// ready to allocate the moment it is promoted.
class SlotSet {
 public:
  void reset(uint32_t capacity);

  bool contains(uint32_t slot) const { return (used_[slot / 64] >> slot % 64 & 1) != 0; }
  uint32_t size() const { return size_; }
  // No slot at or above this has been used.
  uint32_t extent() const { return extent_; }
  void set_extent(uint32_t extent) { extent_ = extent; }
  size_t memory() const { return (used_.size() + full_.size()) * sizeof(uint64_t); }

  // The lowest, which keeps the table dense. There must be one.
  uint32_t lowest_free();
  void insert(uint32_t slot);
  void erase(uint32_t slot);

 private:
  std::vector<uint64_t> used_;
  std::vector<uint64_t> full_;  // a bit for each word of used_
  uint32_t first_open_ = 0;     // every word of full_ before this one is all ones
  uint32_t size_ = 0;
  uint32_t extent_ = 0;
};

}  // namespace flowkeel
