// Why a packet was dropped.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace flowkeel {

enum class Drop : uint8_t {
  kNone,
  kTruncated,
  kMalformed,
  kBadChecksum,
  kFragment,
  kUnsupported,
  kPolicy,
  kNoFlow,
  kTableFull,
  kNoPort,
  kNoMemory,
  kMartian,
  kTtlExpired,
  kTooBig,
  kNoRoute,
  kNoNeighbour,
  kNotActive,
  kLogFull,
  kHoldFull,
  kStaleTerm,
  kLoop,
  kQueueFull,
  kQuarantined,
  kUnlogged,
  kOutOfOrder,
  kRejected,
  kBadState,
  kOutOfWindow,
  kFiltered,
  kHostLimit,
  kNoBackend,
  kRateLimit,
  kFragmentTimeout,
  kFragmentOverlap,
  kFragmentsFull,
  kNotSealed,
  kUnknownKey,
  kBadTag,
  kReplayed,
  kStale,
  kReflected,
  kAltered,
  kProviderError,
  kConflict,
  kScan,
  kFlood,
  kNotInManifest,
  kNoTunnel,
  kNotCached,
  kCount,
};

const char* name(Drop reason);

class DropCounters {
 public:
  void count(Drop reason, uint64_t packets = 1) { counts_[static_cast<size_t>(reason)] += packets; }
  uint64_t operator[](Drop reason) const { return counts_[static_cast<size_t>(reason)]; }
  void add(const DropCounters& other) {
    for (size_t i = 0; i < counts_.size(); i++) counts_[i] += other.counts_[i];
  }
  // A "reason count" line for each reason that has occurred.
  std::string report() const;

 private:
  std::array<uint64_t, static_cast<size_t>(Drop::kCount)> counts_{};
};

}  // namespace flowkeel
