// BlindBox Detect: for each piece, the ciphertext that its next occurrence will have.
#pragma once

#include <flowkeel/dpi/detect/rules.hh>
#include <flowkeel/dpi/tokens/cipher.hh>
#include <flowkeel/state/hash_index.hh>

namespace flowkeel::dpi {

class Matcher {
 public:
  struct Hit {
    uint32_t token;  // its place among those scanned
    uint32_t piece;
    uint32_t count;  // earlier occurrences in the epoch
  };

  // `rules` must outlive it. Throws std::bad_alloc.
  explicit Matcher(const Rules& rules);

  void begin_epoch(Epoch epoch);
  // The sender's tokens must all come, and in order. The result lasts until the next call.
  std::span<const Hit> scan(uint8_t stream, Bytes tokens);
  // Only a hit in a trigger stream has one.
  Block disclosure_key(const Hit& hit, Block masked);

 private:
  static uint64_t hash_of(uint64_t token) { return token * 0x9e3779b97f4a7c15; }
  bool may_expect(uint64_t token) const {
    return (filter_[token / 64 & filter_mask_] >> token % 64 & 1) != 0;
  }
  void expect(uint32_t piece, Block ciphertext);
  void confirm(uint8_t stream, uint32_t place, uint64_t token);
  Block encrypt(uint32_t piece, Epoch::Purpose purpose, uint32_t count);

  const Rules& rules_;
  const uint64_t token_mask_;
  KeyedBlocks cipher_;
  Epoch epoch_;
  std::vector<uint64_t> expected_;
  std::vector<uint32_t> counts_;
  // A bit for each expected token, so that nearly all others cost one load.
  std::vector<uint64_t> filter_;
  uint64_t filter_mask_;
  HashIndex index_;
  std::vector<Hit> hits_;
};

}  // namespace flowkeel::dpi
