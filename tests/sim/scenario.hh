// One seeded run: planned moves in calm weather, then a storm of faults, then calm again.
#pragma once

#include "tests/sim/observer.hh"

namespace flowkeel::sim {

class Scenario {
 public:
  struct Totals {
    size_t delivered = 0;
    size_t failovers = 0;
    size_t moves = 0;

    std::string text() const;
  };

  Scenario(uint64_t seed, chain::Safeguards safeguards, bool verbose);

  // Throws a Violation.
  void run(Totals& totals);

 private:
  static constexpr uint64_t kMostFlows = 400;

  void choose_chain(chain::Safeguards safeguards);
  void run_for(Micros duration);
  void settle();
  void move_without_loss();
  void storm();
  void inject_fault();
  void crash(size_t number);
  void lose_a_last_log();
  void audit();

  void send_traffic();
  uint64_t send(uint64_t flow, size_t size);
  void enter(chain::Side side, const Buffer& packet);
  void on_emitted(chain::Side side, const Buffer& packet);
  void on_event(const Server& from, const chain::Event& event);

  World world_;
  Server::Surroundings around_;
  size_t failures_ = 1;
  Servers servers_;
  std::optional<Planner> planner_;
  std::optional<Observer> observer_;

  std::array<size_t, 2> port_of_{};  // where the switch on each side sends frames for the virtual MAC
  bool traffic_ = false;
  uint64_t flows_ = 1;
  uint64_t next_number_ = 1;
  size_t delivered_ = 0;
};

}  // namespace flowkeel::sim
