#include <flowkeel/dpi/exchange/circuit.hh>

namespace flowkeel::dpi {
namespace {

template <size_t Bits>
using Element = std::array<Wire, Bits>;
// The image of each bit.
template <size_t Bits>
using Matrix = std::array<uint8_t, Bits>;

// The field of 2n bits is that of n bits with a root x of x^2 + x + c.
template <size_t Bits>
unsigned tower_constant();

template <size_t Bits>
unsigned tower_product(unsigned a, unsigned b) {
  if constexpr (Bits == 1) {
    return a & b;
  } else {
    constexpr size_t kHalf = Bits / 2;
    constexpr unsigned kLow = (1 << kHalf) - 1;
    const unsigned lows = tower_product<kHalf>(a & kLow, b & kLow);
    const unsigned highs = tower_product<kHalf>(a >> kHalf, b >> kHalf);
    const unsigned sums = tower_product<kHalf>((a ^ a >> kHalf) & kLow, (b ^ b >> kHalf) & kLow);
    return (sums ^ lows) << kHalf | (lows ^ tower_product<kHalf>(tower_constant<kHalf>(), highs));
  }
}

// The least c for which that polynomial has no root among numbers of `Bits` bits.
template <size_t Bits>
unsigned tower_constant() {
  static const unsigned constant = [] {
    unsigned reached = 0;
    for (unsigned x = 0; x < 1 << Bits; x++) reached |= 1 << (tower_product<Bits>(x, x) ^ x);
    return std::countr_one(reached);
  }();
  return constant;
}

template <size_t Bits, class Linear>
Matrix<Bits> matrix_of(Linear linear) {
  Matrix<Bits> matrix;
  for (size_t bit = 0; bit < Bits; bit++) matrix[bit] = linear(1U << bit);
  return matrix;
}

template <size_t Bits>
Element<Bits> transformed(const Matrix<Bits>& matrix, const Element<Bits>& value) {
  Element<Bits> result{};
  for (size_t bit = 0; bit < Bits; bit++) {
    for (unsigned rest = matrix[bit]; rest != 0; rest &= rest - 1)
      result[std::countr_zero(rest)] ^= value[bit];
  }
  return result;
}

template <size_t Bits>
Element<Bits> operator^(Element<Bits> one, const Element<Bits>& other) {
  for (size_t bit = 0; bit < Bits; bit++) one[bit] ^= other[bit];
  return one;
}

template <size_t Bits>
std::array<Element<Bits / 2>, 2> halves_of(const Element<Bits>& value) {
  return std::bit_cast<std::array<Element<Bits / 2>, 2>>(value);
}

template <size_t Bits>
Element<2 * Bits> joined(const Element<Bits>& low, const Element<Bits>& high) {
  return std::bit_cast<Element<2 * Bits>>(std::array{low, high});
}

template <size_t Bits>
Element<Bits> scaled(const Element<Bits>& value) {
  static const auto matrix =
      matrix_of<Bits>([](unsigned x) { return tower_product<Bits>(tower_constant<Bits>(), x); });
  return transformed(matrix, value);
}

template <size_t Bits>
Element<Bits> squared(const Element<Bits>& value) {
  static const auto matrix = matrix_of<Bits>([](unsigned x) { return tower_product<Bits>(x, x); });
  return transformed(matrix, value);
}

// Each gate has a statement of its own, since both parties must take them in one order.
template <size_t Bits>
Element<Bits> product(Gates& gates, const Element<Bits>& a, const Element<Bits>& b) {
  if constexpr (Bits == 1) {
    return {gates.conjoin(a[0], b[0])};
  } else {
    const auto [a_low, a_high] = halves_of(a);
    const auto [b_low, b_high] = halves_of(b);
    const auto lows = product(gates, a_low, b_low);
    const auto highs = product(gates, a_high, b_high);
    const auto sums = product(gates, a_low ^ a_high, b_low ^ b_high);
    return joined(lows ^ scaled(highs), sums ^ lows);
  }
}

template <size_t Bits>
Element<Bits> inverse(Gates& gates, const Element<Bits>& value) {
  if constexpr (Bits == 2) {
    return squared(value);
  } else {
    const auto [low, high] = halves_of(value);
    const auto factor = inverse(gates, scaled(squared(high)) ^ product(gates, high, low) ^ squared(low));
    const auto new_low = product(gates, low ^ high, factor);
    return joined(new_low, product(gates, high, factor));
  }
}

struct Bases {
  Matrix<8> into_tower;
  Matrix<8> back_and_affine;

  // The powers of a root of AES's polynomial are AES's basis (FIPS 197, 4.2 and 5.1.1).
  Bases() {
    for (unsigned root = 2;; root++) {
      into_tower[0] = 1;
      for (size_t i = 1; i < 8; i++) into_tower[i] = tower_product<8>(into_tower[i - 1], root);
      if (tower_product<8>(into_tower[7], root) == image_of(0x1b)) break;
    }
    back_and_affine = matrix_of<8>([&](unsigned bit) {
      uint8_t byte = 0;
      while (image_of(byte) != bit) byte++;
      return byte ^ std::rotl(byte, 1) ^ std::rotl(byte, 2) ^ std::rotl(byte, 3) ^ std::rotl(byte, 4);
    });
  }

  unsigned image_of(unsigned byte) const {
    unsigned image = 0;
    for (size_t bit = 0; bit < 8; bit++) image ^= (byte >> bit & 1) * into_tower[bit];
    return image;
  }
};

using Byte = Element<8>;
using State = std::array<Byte, 16>;

// With no branch, since `constant` may be a key.
void add_constant(const Gates& gates, Byte& byte, uint8_t constant) {
  for (size_t bit = 0; bit < 8; bit++) byte[bit] ^= gates.negation & -static_cast<Wire>(constant >> bit & 1);
}

Byte substituted(Gates& gates, const Byte& byte) {
  static const Bases bases;
  Byte result = transformed(bases.back_and_affine, inverse(gates, transformed(bases.into_tower, byte)));
  add_constant(gates, result, 0x63);
  return result;
}

void mix_columns(State& state) {
  static const auto doubling = matrix_of<8>([](unsigned x) { return x << 1 ^ (x >> 7) * 0x11b; });
  for (size_t at = 0; at < state.size(); at += 4) {
    const std::array<Byte, 4> column = {state[at], state[at + 1], state[at + 2], state[at + 3]};
    const Byte sum = column[0] ^ column[1] ^ column[2] ^ column[3];
    for (size_t row = 0; row < 4; row++)
      state[at + row] = column[row] ^ sum ^ transformed(doubling, column[row] ^ column[(row + 1) % 4]);
  }
}

struct PlainGates : Gates {
  PlainGates() { negation = 1; }
  Wire conjoin(Wire one, Wire other) override { return one & other; }

  uint8_t substitute(uint8_t number) {
    Byte byte{};
    add_constant(*this, byte, number);
    byte = substituted(*this, byte);
    uint8_t result = 0;
    for (size_t bit = 0; bit < 8; bit++) result |= static_cast<uint8_t>(byte[bit]) << bit;
    return result;
  }
};

}  // namespace

RoundKeys expand_key(Block key) {
  PlainGates gates;
  RoundKeys keys = {key};
  uint8_t constant = 1;
  for (size_t round = 1; round < keys.size(); round++) {
    auto bytes = std::bit_cast<std::array<uint8_t, 16>>(keys[round - 1]);
    for (size_t i = 0; i < 4; i++)
      bytes[i] ^= gates.substitute(bytes[12 + (i + 1) % 4]) ^ (i == 0 ? constant : 0);
    for (size_t i = 4; i < 16; i++) bytes[i] ^= bytes[i - 4];
    keys[round] = std::bit_cast<Block>(bytes);
    constant = constant << 1 ^ (constant >> 7) * 0x1b;
  }
  return keys;
}

void run_aes(Gates& gates, const RoundKeys& keys, Wires& wires) {
  auto state = std::bit_cast<State>(wires);
  for (size_t round = 0; round < keys.size(); round++) {
    if (round != 0) {
      const State before = state;
      for (size_t at = 0; at < state.size(); at++)
        state[at] = substituted(gates, before[(at + 4 * (at % 4)) % 16]);
      if (round + 1 < keys.size()) mix_columns(state);
    }
    for (size_t at = 0; at < state.size(); at++) add_constant(gates, state[at], keys[round] >> 8 * at);
  }
  wires = std::bit_cast<Wires>(state);
}

}  // namespace flowkeel::dpi
