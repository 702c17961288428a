// Fixed-size blocks of memory, with no lock and no malloc on the common path.
#pragma once
#include <cstddef>
#include <cstdlib>
#include <cstring>

namespace flowkeel::driver {

/// Free blocks that any thread may take. Memory is never given back, so its size follows the peak load.
class BlockDepot;
BlockDepot* make_block_depot(size_t block_size);
/// False if memory is short.
bool take_blocks(BlockDepot* depot, void** blocks, unsigned count);
void give_blocks(BlockDepot* depot, void* const* blocks, unsigned count);

/// Each thread keeps a stack of free blocks, and trades half a stack at a time with the depot.
template <size_t block_size>
class BlockPool {
  static_assert(block_size % 64 == 0);

 public:
  /// Null if memory is short.
  static void* allocate() {
#ifdef __SANITIZE_ADDRESS__
    return aligned_alloc(64, block_size);
#endif
    if (__builtin_expect(_stack.count == 0, 0) && !refill()) return nullptr;
    return _stack.blocks[--_stack.count];
  }

  static void release(void* block) {
#ifdef __SANITIZE_ADDRESS__
    return free(block);
#endif
    if (__builtin_expect(_stack.count == 2 * trade, 0)) spill();
    _stack.blocks[_stack.count++] = block;
  }

 private:
  static constexpr unsigned trade = 128;
  struct Stack {
    size_t count;
    void* blocks[2 * trade];
  };

  static BlockDepot* depot() {
    static BlockDepot* const depot = make_block_depot(block_size);
    return depot;
  }
  [[gnu::noinline]] static bool refill() {
    if (take_blocks(depot(), _stack.blocks, trade)) _stack.count = trade;
    return _stack.count != 0;
  }
  /// Gives away the bottom half, which is the colder.
  [[gnu::noinline]] static void spill() {
    give_blocks(depot(), _stack.blocks, trade);
    memcpy(_stack.blocks, _stack.blocks + trade, trade * sizeof(void*));
    _stack.count = trade;
  }

  static constinit inline thread_local Stack _stack{};
};

}  // namespace flowkeel::driver
