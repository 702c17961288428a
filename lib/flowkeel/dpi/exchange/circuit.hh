// AES-128 as a circuit of AND gates, in which XOR is free.
//
// The S-box inverts in the tower of fields GF(((2^2)^2)^2), which takes 36 gates. The fields' constants and the changes of
// basis are found by search at first use.
#pragma once

#include <flowkeel/dpi/tokens/format.hh>

namespace flowkeel::dpi {

using Wire = Block;
using Wires = std::array<Wire, 128>;  // bit i of byte j is wire 8j + i
using RoundKeys = std::array<Block, 11>;

inline constexpr size_t kAndGates = 10 * 16 * 36;

class Gates {
 public:
  virtual ~Gates() = default;
  virtual Wire conjoin(Wire one, Wire other) = 0;

  // XOR with this negates a wire. It is zero for an evaluator, which never sees a constant or the key.
  Wire negation = 0;
};

RoundKeys expand_key(Block key);
void run_aes(Gates& gates, const RoundKeys& keys, Wires& wires);

}  // namespace flowkeel::dpi
