// A controller that obeys the rules of docs/chain-node.md and nothing more. It believes every accusation and
// promotes at random, so it makes every layout that the real one could, and many that it would not.
#pragma once

#include "tests/sim/roster.hh"
#include "tests/sim/server.hh"

namespace flowkeel::sim {

using Servers = std::vector<std::shared_ptr<Server>>;  // null while one is down

class Planner {
 public:
  Planner(World& world, Servers& servers, const std::vector<std::string>& functions, size_t failures,
          bool stall);

  void deploy();
  void on_event(const Server& from, const chain::Event& event);
  // Every few milliseconds: reads status, admits servers, finishes moves, and sends the layout again.
  void poll();
  // False if no function can move now.
  bool start_move();

  const chain::Layout& layout() const { return layout_; }
  uint64_t lineage(size_t function, chain::Epoch term) const;
  bool settled() const;
  Server* running(const std::string& node) const { return sim::running(servers_, layout_, node); }

  bool reachable = true;  // false: the controller is down
  unsigned layout_loss = 0;
  size_t failovers = 0;
  size_t moves = 0;

 private:
  void evict(const std::string& node);
  void replace_head(size_t function);
  bool fill_groups();
  bool mark_synced(const std::string& function, const std::string& member, chain::Epoch term,
                   chain::Epoch since);
  bool has_last_copy(const std::string& node) const;
  bool in_term(const std::string& node, size_t function) const;
  void publish();
  void send(Server& server, Micros delay) { send_layout(world_, server, layout_, delay, layout_loss); }

  World& world_;
  Servers& servers_;
  size_t failures_;
  chain::Layout layout_;  // its epoch is that of the last one published
  std::vector<std::set<chain::Epoch>> births_;
  std::map<std::string, Micros> admit_from_;
};

}  // namespace flowkeel::sim
