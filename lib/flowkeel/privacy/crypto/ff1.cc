#include <flowkeel/privacy/crypto/ff1.hh>

namespace flowkeel::privacy {
namespace {

constexpr unsigned kFf1Rounds = 10;

Block byte_swapped(Block block) {
  return Block{__builtin_bswap64(static_cast<uint64_t>(block))} << 64 | __builtin_bswap64(block >> 64);
}

}  // namespace

// The round function is a CBC-MAC of P and Q. Only Q's last block differs between rounds.
class Ff1::Rounds {
 public:
  Rounds(const Ff1& cipher, Bytes tweak) : cipher_(cipher) {
    uint8_t p[16] = {1, 2};
    store_be32(p + 2, 1U << 24 | cipher.radix_);
    p[6] = kFf1Rounds;
    p[7] = cipher.length_ / 2;
    store_be32(p + 8, cipher.length_);
    store_be32(p + 12, tweak.size());
    chained_ = cipher.aes_(load<Block>(p));
    for (size_t left = tweak.size() + 1 + cipher.half_bytes_;; left -= sizeof(Block)) {
      for (size_t i = 0; i < sizeof(Block) && !tweak.empty(); i++, tweak = tweak.subspan(1)) {
        chained_ ^= Block{tweak[0]} << (8 * i);
      }
      if (left <= sizeof(Block)) break;
      chained_ = cipher.aes_(chained_);
    }
  }

  // The standard's y, reduced.
  uint64_t operator()(unsigned round, uint64_t half) const {
    size_t bytes = cipher_.half_bytes_;
    Block mac = cipher_.aes_(chained_ ^ byte_swapped(Block{round} << (8 * bytes) | half));
    size_t taken = (bytes + 3) / 4 * 4 + 4;
    Block y = byte_swapped(mac) >> (8 * (sizeof(Block) - taken));
    uint64_t modulus = cipher_.moduli_[round % 2];
    return std::has_single_bit(modulus) ? y & (modulus - 1) : y % modulus;
  }

 private:
  const Ff1& cipher_;
  Block chained_;
};

Ff1::Ff1(const AesKey& key, uint32_t radix, uint32_t length) : aes_(key), radix_(radix), length_(length) {
  for (uint32_t i = 0; i < length; i++) {
    uint64_t& modulus = moduli_[i < length / 2 ? 0 : 1];
    if (radix < 2 || radix > 65536 || modulus > (uint64_t{1} << 56) / radix) throw Error("FF1: bad domain");
    modulus *= radix;
  }
  half_bytes_ = (std::bit_width(moduli_[1] - 1) + 7) / 8;
}

Ff1::Halves Ff1::encrypt(Bytes tweak, Halves text) const {
  Rounds mix(*this, tweak);
  for (unsigned round = 0; round < kFf1Rounds; round++) {
    text = {text.right, (text.left + mix(round, text.right)) % moduli_[round % 2]};
  }
  return text;
}

Ff1::Halves Ff1::decrypt(Bytes tweak, Halves text) const {
  Rounds mix(*this, tweak);
  for (unsigned round = kFf1Rounds; round-- > 0;) {
    uint64_t modulus = moduli_[round % 2];
    text = {(text.right + modulus - mix(round, text.left)) % modulus, text.left};
  }
  return text;
}

}  // namespace flowkeel::privacy
