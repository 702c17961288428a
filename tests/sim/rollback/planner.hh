// A controller that obeys the rules of docs/rollback-node.md and nothing more. It believes every accusation, and
// gives a role to any node at all.
#pragma once

#include "tests/sim/rollback/server.hh"
#include "tests/sim/roster.hh"

namespace flowkeel::sim::recovery {

using Servers = std::vector<std::shared_ptr<Server>>;  // null while one is down

class Planner {
 public:
  Planner(World& world, Servers& servers) : world_(world), servers_(servers) {}

  void deploy(uint32_t snapshot_ms);
  void on_event(const chain::Event& event);
  // Every few milliseconds: admits servers, evicts their earlier runs, and sends the layout again.
  void poll();
  // These do nothing unless the other role has the state.
  void move_master();
  void move_logger();

  const rollback::Layout& layout() const { return layout_; }
  // Null unless it runs, and has taken up its appointment.
  Server* master() const;
  Server* logger() const;
  // Whether the state would outlive that node.
  bool can_spare(const std::string& node) const;
  bool settled() const;

  bool reachable = true;  // false: the controller is down
  unsigned sharing = 0;   // the percentage of appointments that may give one node both roles
  unsigned layout_loss = 0;

 private:
  bool master_has_state() const;
  bool logger_has_state() const;
  bool evict(const std::string& node);
  void appoint(std::string& role, chain::Epoch& since, const std::string& other_role);
  void publish();

  World& world_;
  Servers& servers_;
  rollback::Layout layout_;  // its epoch is that of the last one published
};

}  // namespace flowkeel::sim::recovery
