// A log of bytes that grows at one end and is trimmed at the other. Nothing in it ever moves, so no packet waits
// for a copy however long it is.
#pragma once

#include <flowkeel/rollback/types.hh>

#include <deque>
#include <memory>

namespace flowkeel::rollback {

class Spool {
 public:
  Position begin() const { return begin_; }
  Position end() const { return end_; }
  size_t size() const { return end_ - begin_; }

  // Adds `size` bytes in one run, for the caller to fill.
  uint8_t* extend(size_t size) {
    if (size > room_) [[unlikely]]
      add_block(size);
    room_ -= size;
    end_ += size;
    return std::exchange(next_, next_ + size);
  }
  void append(Bytes bytes) { Writer(extend(bytes.size())).put_bytes(bytes); }

  // From `position`, which must be in the spool, to the end of its block. That is never the middle of a run.
  std::span<uint8_t> run_at(Position position) const;
  void drop_before(Position position);
  void drop_from(Position position);

 private:
  struct Block {
    Position start;
    size_t capacity;
    std::unique_ptr<uint8_t[]> data;
  };

  static constexpr size_t kBlock = 96 << 10;

  void add_block(size_t size);
  void recycle(Block& block);

  std::deque<Block> blocks_;
  std::vector<std::unique_ptr<uint8_t[]>> spare_;
  Position begin_ = 0;
  Position end_ = 0;
  uint8_t* next_ = nullptr;
  size_t room_ = 0;
};

}  // namespace flowkeel::rollback
