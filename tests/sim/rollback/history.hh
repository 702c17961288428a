// Every write to the model's state hashes the old value into the new, so a value names all that led to it. A packet
// that carries one is contradicted unless the state that survives descends from it.
#pragma once

#include "tests/sim/world.hh"

#include <unordered_map>
#include <unordered_set>

namespace flowkeel::sim::recovery {

// Of every master there has been, whether or not its work survived.
class History {
 public:
  uint64_t extend(uint64_t value, uint64_t event) {
    uint64_t next = hash_key(event, value);
    parents_.emplace(next, value);
    return next;
  }

  // With `value` itself.
  std::unordered_set<uint64_t> ancestors(uint64_t value) const {
    std::unordered_set<uint64_t> found{value};
    for (auto at = parents_.find(value); at != parents_.end(); at = parents_.find(at->second))
      found.insert(at->second);
    return found;
  }

 private:
  std::unordered_map<uint64_t, uint64_t> parents_;
};

inline constexpr size_t kCells = 3;

// The start of every packet's UDP payload. The functions fill in all but the first three fields.
struct Label {
  static constexpr size_t kAt = ip::kSize + udp::kSize;

  uint64_t flow;
  uint64_t number;
  uint64_t poison;

  uint64_t ticket;                      // from a counter that all shards race for; 0 if it took none
  std::array<uint64_t, kCells> shared;  // values that it saw or made; 0 for a cell that it left alone
  uint64_t own;                         // the value of its shard's own state
  uint64_t serial;                      // its place among its shard's packets
  uint64_t tables;                      // a hash of the NAT's and the monitor's state
  uint64_t time;
  uint64_t refused;  // by the NAT. The packet goes on untranslated, so that it can be accounted for

  // These packets write state and are then dropped.
  bool is_dropped() const { return number % 11 == 10; }
};

}  // namespace flowkeel::sim::recovery
