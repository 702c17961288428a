#include "driver/api/block_pool.hh"

#include <mutex>
#include <vector>

namespace flowkeel::driver {

class BlockDepot {
 public:
  size_t block_size = 0;
  std::mutex mutex;
  std::vector<void*> blocks;
};

BlockDepot* make_block_depot(size_t block_size) { return new BlockDepot{block_size, {}, {}}; }

bool take_blocks(BlockDepot* depot, void** blocks, unsigned count) {
  const std::lock_guard lock(depot->mutex);
  if (depot->blocks.size() >= count) {
    const size_t left = depot->blocks.size() - count;
    memcpy(blocks, depot->blocks.data() + left, count * sizeof(void*));
    depot->blocks.resize(left);
    return true;
  }
  auto* slab = static_cast<char*>(aligned_alloc(64, count * depot->block_size));
  if (!slab) return false;
  // In reverse, so that a stack hands them out in rising order.
  for (unsigned i = 0; i < count; ++i) blocks[count - 1 - i] = slab + i * depot->block_size;
  return true;
}

void give_blocks(BlockDepot* depot, void* const* blocks, unsigned count) {
  const std::lock_guard lock(depot->mutex);
  depot->blocks.insert(depot->blocks.end(), blocks, blocks + count);
}

}  // namespace flowkeel::driver
