// Seeded input for property tests.
#pragma once

#include "tests/support/packets.hh"

#include <random>

namespace flowkeel::test {

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint32_t below(uint64_t bound) { return engine_() % bound; }
  // Checksums go wrong at all zeros and all ones, so those come often.
  uint32_t word() { return below(4) != 0 ? below(uint64_t{1} << 32) : 0 - below(2); }
  End end() { return {{word()}, static_cast<uint16_t>(word())}; }

  Buffer bytes(size_t size) {
    Buffer result(size);
    for (uint8_t& byte : result) byte = word();
    return result;
  }

  Buffer mutated(Buffer packet) {
    for (uint32_t edits = 1 + below(3); edits > 0; edits--) {
      uint8_t& byte = packet[below(packet.size())];
      byte = below(2) == 0 ? word() : byte ^ 1 << below(8);
    }
    return packet;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace flowkeel::test
