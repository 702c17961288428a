#include "elements/chain/heapreserve.hh"

#include <algorithm>
#include <vector>

namespace flowkeel {

HeapReserve::HeapReserve(size_t bytes) {
  std::vector<std::unique_ptr<Block>> blocks(bytes / sizeof(Block) + 1);
  // Each is filled with zeros, which touches its pages.
  for (auto& block : blocks) block = std::make_unique<Block>();
  _highest = std::move(*std::ranges::max_element(blocks));
}

}  // namespace flowkeel
