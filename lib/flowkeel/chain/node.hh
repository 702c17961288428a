// One server's part in a chain, after FTC (Ghaznavi et al.). It is a pure state machine: packets, frames,
// layouts and ticks go in, each with the time, and effects come out through Hosts.
//
// Packets and frames go to its shards, which may run on different threads. Whatever changes a role is done
// here, for all of them at once: no shard may run during a call to the Node.
#pragma once

#include <flowkeel/chain/shard.hh>

namespace flowkeel::chain {

class Node {
 public:
  // One host for each shard.
  Node(Settings settings, std::span<Host* const> hosts);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  // Fill these with the function's objects before the first layout.
  Partition& state(size_t function, size_t shard) { return shards_[shard]->stages_[function]->copy().state; }
  // Asking for it makes the function's transactions take turns. With one shard, it is that shard's state.
  Partition& shared_state(size_t function);
  // The lock that such a function's transactions hold; null if there is none.
  std::recursive_mutex* shared_mutex(size_t function);

  // Returns why the layout was refused, in which case nothing has changed; empty otherwise.
  std::string set_layout(const Layout& layout, Micros now);
  // Has every copy of the functions headed here hash its state.
  void start_audit(uint32_t id, Micros now);
  // Call when a shard asks with Host::wake_node(), and at deadline().
  void coordinate(Micros now);
  Micros deadline() const { return deadline_; }
  // Frees every packet that waits. The destructor does too.
  void drop_packets();

  Shard& shard(size_t number) { return *shards_[number]; }
  const Shard& shard(size_t number) const { return *shards_[number]; }
  const Settings& settings() const { return settings_; }
  Epoch epoch() const { return shards_[0]->epoch(); }
  bool admitted() const { return shards_[0]->admitted(); }

  // Of all the shards together.
  bool follower_synced(size_t function, size_t follower) const;
  bool replica_synced(size_t function) const;
  Partition::Audit audit(size_t function) const;

 private:
  std::vector<Stage*> stages(size_t function) const;
  void leave(Epoch epoch, Micros now);
  void advance_move(size_t function, Micros now);
  void tend_followers(size_t function, Micros now);

  Settings settings_;
  std::vector<std::unique_ptr<Shared>> shared_;
  std::vector<std::unique_ptr<Shard>> shards_;
  uint64_t copies_started_ = 0;
  Micros deadline_ = kNever;
};

}  // namespace flowkeel::chain
