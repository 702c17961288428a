#include <flowkeel/rollback/spool.hh>

namespace flowkeel::rollback {

void Spool::add_block(size_t size) {
  Block block{end_, std::max(size, kBlock), nullptr};
  if (block.capacity == kBlock && !spare_.empty()) {
    block.data = std::move(spare_.back());
    spare_.pop_back();
  } else {
    block.data = std::make_unique_for_overwrite<uint8_t[]>(block.capacity);
  }
  next_ = block.data.get();
  room_ = block.capacity;
  blocks_.push_back(std::move(block));
}

// Giving memory back would have packets take page faults for it again after every snapshot.
void Spool::recycle(Block& block) {
  if (block.capacity == kBlock) spare_.push_back(std::move(block.data));
}

std::span<uint8_t> Spool::run_at(Position position) const {
  auto next = position >= blocks_.back().start
                  ? blocks_.end()
                  : std::ranges::upper_bound(blocks_, position, {}, &Block::start);
  const Block& block = *std::prev(next);
  return {block.data.get() + (position - block.start),
          (next == blocks_.end() ? end_ : next->start) - position};
}

void Spool::drop_before(Position position) {
  begin_ = std::clamp(position, begin_, end_);
  for (; blocks_.size() > 1 && blocks_[1].start <= begin_; blocks_.pop_front()) recycle(blocks_.front());
}

void Spool::drop_from(Position position) {
  end_ = std::clamp(position, begin_, end_);
  for (; !blocks_.empty() && blocks_.back().start > end_; blocks_.pop_back()) recycle(blocks_.back());
  if (blocks_.empty()) return;
  size_t used = end_ - blocks_.back().start;
  next_ = blocks_.back().data.get() + used;
  room_ = blocks_.back().capacity - used;
}

}  // namespace flowkeel::rollback
