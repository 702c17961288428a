// The invariants, as the hosts at both ends and an all-seeing eye would check them.
#pragma once

#include "tests/sim/planner.hh"

namespace flowkeel::sim {

class Observer {
 public:
  Observer(const Server::Surroundings& around, const Servers& servers, const Planner& planner)
      : kinds_(around.kinds), settings_(around.settings), servers_(servers), planner_(planner) {}

  // Every packet that leaves the chain.
  void on_packet(Direction direction, const Buffer& packet);
  // After every event.
  void check_heads() const;
  // Every few milliseconds.
  void check_copies();
  // Once the chain is at rest.
  void check_counts() const;
  void check_audit(uint32_t id) const;

  bool arrived(Direction direction, uint64_t number) const { return arrived_.contains({direction, number}); }

  // Set while the only disturbance is planned moves.
  bool expect_order = false;

 private:
  using Life = std::pair<size_t, uint64_t>;  // function, lineage

  void check_copy(size_t function, const chain::Stage& stage);

  const std::vector<Kind>& kinds_;
  const chain::Settings& settings_;
  const Servers& servers_;
  const Planner& planner_;
  std::set<std::pair<Direction, uint64_t>> arrived_;
  std::map<std::pair<Direction, uint64_t>, uint64_t> last_of_flow_;
  std::map<std::pair<Life, uint64_t>, uint64_t> value_of_owner_;
  std::map<std::pair<Life, uint64_t>, uint64_t> owner_of_value_;
  std::map<Life, uint64_t> delivered_;
  std::map<Life, uint64_t> seen_;
  std::map<std::tuple<size_t, size_t, chain::Epoch, chain::Position>, uint64_t> hashes_;
};

}  // namespace flowkeel::sim
