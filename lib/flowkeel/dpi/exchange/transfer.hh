// Oblivious transfer in two messages, after Naor and Pinkas, on P-256.
//
// For each bit the chooser publishes one of two points whose sum is a constant with no known logarithm, so it can know the
// logarithm of only one. That first message can be made and signed long before, by someone else.
#pragma once

#include <flowkeel/dpi/tokens/format.hh>

namespace flowkeel::dpi {

inline constexpr size_t kPointSize = 33;
using Point = std::array<uint8_t, kPointSize>;

// All of these throw Error for a point that is not on the curve.
class Chooser {
 public:
  // Whoever has the seed can open what is chosen.
  explicit Chooser(Block seed);
  ~Chooser();

  Point choose(uint64_t number, bool bit) const;
  void hear(const Point& greeting);
  // The pad of the message that it chose.
  Block pad(uint64_t number) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

class Offerer {
 public:
  explicit Offerer(Block seed);
  ~Offerer();

  Point greeting() const;
  // For the messages for 0 and for 1.
  std::array<Block, 2> pads(uint64_t number, const Point& choice) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace flowkeel::dpi
