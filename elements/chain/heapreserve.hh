// Click and FastClick take packet buffers from malloc. A burst that fills a queue for the first time would fault
// in thousands of pages, and no heartbeat would leave meanwhile.
#pragma once

#include <array>
#include <cstddef>
#include <memory>

namespace flowkeel {

// Leaves free memory whose pages are resident in the calling thread's heap, for as long as it lives.
class HeapReserve {
 public:
  explicit HeapReserve(size_t bytes);

 private:
  // Below the size for which malloc makes a mapping of its own.
  using Block = std::array<char, size_t{64} << 10>;

  std::unique_ptr<Block> _highest;  // malloc gives back to the system only what lies above this
};

}  // namespace flowkeel
