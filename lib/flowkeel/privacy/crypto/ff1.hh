// FF1, the format-preserving cipher of NIST SP 800-38G, for texts whose halves are each below 2^56.
#pragma once

#include <flowkeel/privacy/crypto/aes.hh>

namespace flowkeel::privacy {

class Ff1 {
 public:
  // The numbers that the first length/2 numerals and the others spell.
  struct Halves {
    uint64_t left;
    uint64_t right;

    bool operator==(const Halves&) const = default;
  };

  Ff1(const AesKey& key, uint32_t radix, uint32_t length);

  Halves encrypt(Bytes tweak, Halves text) const;
  Halves decrypt(Bytes tweak, Halves text) const;

 private:
  class Rounds;

  Aes aes_;
  uint32_t radix_;
  uint32_t length_;
  std::array<uint64_t, 2> moduli_{1, 1};  // of the left half and the right
  size_t half_bytes_;                     // the standard's b
};

}  // namespace flowkeel::privacy
