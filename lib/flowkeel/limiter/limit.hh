// What a rate limiter is told, and the arithmetic of its buckets.
#pragma once

#include <flowkeel/state/partition.hh>

#include <optional>

namespace flowkeel::limiter {

// An hour's milliseconds. With a token of so many grains, a rate in tokens an hour is one in grains a millisecond, and
// nothing is ever rounded.
inline constexpr uint64_t kGrains = 3600'000;

// It has no padding, since a replay is given it byte for byte.
struct Limit {
  enum class Unit : uint8_t { kPackets, kBits, kConnections };
  // kEach has a bucket for each direction, and kBoth one for the two.
  enum class Ways : uint8_t { kOutbound, kInbound, kBoth, kEach };

  uint64_t rate = 0;   // grains a millisecond
  uint64_t burst = 0;  // grains
  Unit unit = Unit::kPackets;
  Ways ways = Ways::kEach;
  uint8_t prefix = 32;
  uint8_t prefix6 = 128;
  uint32_t unused = 0;

  // Each returns what is wrong with its text: nothing on success. The rate comes first, and sets a default burst.
  std::string read_rate(std::string_view text);
  std::string read_burst(std::string_view text);

  // What is left of a debt after some time. A time that is in the future counts as now.
  uint64_t repaid(uint64_t debt, Millis since, Millis now) const {
    uint64_t paid = 0;
    auto elapsed = std::max(static_cast<int32_t>(now - since), 0);
    return __builtin_mul_overflow(rate, elapsed, &paid) || paid >= debt ? 0 : debt - paid;
  }
};

}  // namespace flowkeel::limiter
