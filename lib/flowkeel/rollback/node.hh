// One server's part in rollback recovery, after FTMB (Sherry et al.). Like chain::Node it is a pure state machine,
// whose shards may run on different threads. No shard may run during a call to the Node.
#pragma once

#include <flowkeel/rollback/shard.hh>

namespace flowkeel::rollback {

class Node {
 public:
  // One host for each shard. Its run() is given function 0, which stands for them all, and must pass what comes out
  // to MasterShard::output(). While a master recovers, each shard's work() must always be called on the same thread.
  Node(chain::Settings settings, Tuning tuning, std::span<chain::Host* const> hosts);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  // Returns why the layout was refused, in which case nothing has changed; empty otherwise.
  std::string set_layout(const Layout& layout, Micros now);
  // Call when a shard asks with Host::wake_node(), and at deadline().
  void coordinate(Micros now);
  Micros deadline() const { return deadline_; }

  Shard& shard(size_t number) { return *shards_[number]; }
  const Shard& shard(size_t number) const { return *shards_[number]; }
  Master& master() { return *master_; }
  const Master& master() const { return *master_; }
  // Null without that role.
  const Logger* logger() const { return logger_.get(); }
  const chain::Settings& settings() const { return settings_; }
  Epoch epoch() const { return shards_[0]->epoch(); }

  // Set these before the first layout.
  void set_frames_linger(bool linger) { tuning_.frames_linger = linger; }
  Witnesses witnesses;
  bool may_log = true;
  bool may_be_master = true;

 private:
  void take_roles(Epoch epoch, const Layout* layout, Micros now);

  chain::Settings settings_;
  Tuning tuning_;
  std::vector<std::unique_ptr<Shard>> shards_;
  std::vector<Post> posts_;
  std::unique_ptr<Master> master_;
  std::unique_ptr<Logger> logger_;
  Pairing reported_;
  Micros deadline_ = kNever;
};

}  // namespace flowkeel::rollback
