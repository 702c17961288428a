// The state that all the shards of a function share, and the order of the transactions that touch it.
//
// Each shard has its own log and needs no other. A transaction that also touches shared state takes the lock,
// and its record is linked to the one before that did, in whatever shard's log that lies. A record's position
// and its link are its dependency vector: replicas apply the shards' logs concurrently, and wait for each other
// only at linked records.
#pragma once

#include <flowkeel/chain/host.hh>

#include <atomic>
#include <mutex>

namespace flowkeel::chain {

class Replica;

// Names a linked record: the term in the upper half, and a count in the lower.
using LinkId = uint64_t;

struct Shared {
  using Lock = std::unique_lock<std::recursive_mutex>;

  // Wakes the shards whose replicas wait for another's record.
  void wake_waiting() {
    for (Host* host : waiting) host->wake();
    waiting.clear();
  }
  void wait(Host& host) {
    if (std::ranges::find(waiting, &host) == waiting.end()) waiting.push_back(&host);
  }

  void forget() {
    state.set_mode(Partition::Mode::kDormant);
    state.clear();
    applied = complete = attempt = 0;
  }

  std::recursive_mutex mutex;  // guards everything here but `committed`
  Partition state;
  LinkId applied = 0;  // the last linked record whose changes are in `state`

  // On a head. These count linked records, and serve as the positions of `state`.
  uint64_t written = 0;
  std::atomic<uint64_t> committed = 0;
  Millis time_base = 0;

  // On a replica.
  LinkId complete = 0;   // the last that is here along with all before it
  uint64_t attempt = 0;  // which of the head's copies `state` is part of; 0 if it was carried over
  std::vector<Host*> waiting;
  std::vector<Replica*> replicas;
};

}  // namespace flowkeel::chain
