// The vocabulary of rollback recovery.
#pragma once

#include <flowkeel/chain/host.hh>

namespace flowkeel::rollback {

using chain::Epoch;
using chain::kNever;
using chain::Micros;
using chain::Position;
using chain::Side;

// One master's time with one logger. Every stream between them starts anew when it changes.
struct Pairing {
  Epoch term = 0;
  Epoch since = 0;

  bool operator==(const Pairing&) const = default;
  void describe(auto& field) {
    field("term", term);
    field("since", since);
  }
};

// Who does what, as the controller decided it. docs/rollback-node.md describes the fields.
struct Layout : chain::Membership {
  std::string master;
  std::string logger;
  Pairing pairing;
  uint32_t snapshot_ms = 100;

  // What is wrong with it; empty if nothing is.
  std::string check() const;
};

// What one shard of a node lends to its roles.
struct Post {
  chain::Host& host;
  DropCounters& drops;
};

// The simulator switches these off one by one, to show that it would notice. Nothing else can.
struct Safeguards {
  bool vector_clocks = true;
  bool watermarks = true;
  bool tail_probes = true;
  bool first_snapshot = true;  // no input runs until a pairing's first snapshot is stored
};

// Sizes are in bytes, for each shard.
struct Tuning {
  size_t log_limit = 64 << 20;     // input and records that the logger keeps, past which input is dropped
  size_t queue_limit = 1 << 20;    // input that may wait for a master that is running but behind
  size_t window = 256 << 10;       // in flight in one stream
  size_t unsent_limit = 1 << 20;   // output that the logger lacks, past which the master runs nothing
  size_t hold_limit = 8 << 20;     // output that waits at the logger for other shards' PALs
  size_t piece = 2048;             // of a snapshot, written between two batches
  size_t least_sweep = 64 << 10;   // of unchanged state that a snapshot saves again, during a sweep
  size_t sweep_floor = 256 << 10;  // of snapshots that are not worth a sweep
  size_t batch = 64;               // packets in a transaction
  Micros pulse = 5000;             // how often a quiet stream is probed, and tables are swept for expiry
  bool frames_linger = false;      // in a queue of the host's, so a crash can lose those that were sent
  Safeguards safeguards;
};

}  // namespace flowkeel::rollback
