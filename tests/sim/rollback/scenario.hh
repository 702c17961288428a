// One seeded run of rollback recovery: a storm of faults, calm, then poison packets on a sound fabric.
#pragma once

#include "tests/sim/rollback/observer.hh"
#include "tests/sim/rollback/planner.hh"

namespace flowkeel::sim::recovery {

class Scenario final : private Server::Watcher {
 public:
  struct Totals {
    size_t released = 0;
    size_t duplicates = 0;
    size_t master_crashes = 0;
    size_t in_restore = 0;
    size_t in_replay = 0;
    size_t in_snapshot = 0;
    size_t lost_pals = 0;
    size_t logger_crashes = 0;
    size_t quarantined = 0;

    std::string text() const;
  };

  Scenario(uint64_t seed, rollback::Safeguards safeguards, bool verbose);

  // Throws a Violation.
  void run(Totals& totals);

 private:
  void choose_design(rollback::Safeguards safeguards);
  void boot(size_t number);
  void run_for(Micros duration);
  void settle();
  void storm();
  void inject_fault();
  void crash(size_t number);
  void spring_ambush();
  void poison();

  void send_traffic();
  uint64_t send(bool poison);
  void enter(chain::Side side, test::End from, test::End to, Label label, size_t size);

  void logged(Queue queue, const Buffer& packet) override { observer_.on_logged(queue, packet); }
  void released(Queue queue, const Buffer& packet) override;
  void suppressed(Bytes packet) override;
  void quarantined(Bytes packet) override;
  void reported(const Server& from, const chain::Event& event) override;
  void lost_pals() override { totals_->lost_pals++; }
  bool poisoned(const Server& server, uint64_t packet) override;

  World world_;
  Server::Design design_;
  History history_;
  Servers servers_;
  Planner planner_;
  Observer observer_;
  Totals* totals_ = nullptr;

  std::vector<Phase> ambushes_;         // the last is the phase in which the next master is to end
  std::map<uint64_t, unsigned> kills_;  // by poison packet
  std::set<uint64_t> spared_;
  size_t port_ = 0;  // where the switches send frames for the virtual MACs
  bool traffic_ = false;
  bool stormy_ = false;
  unsigned strays_ = 0;  // a percentage of bursts
  unsigned inputs_ = 0;  // the same
  uint64_t flows_ = 1;
  uint64_t next_number_ = 1;
};

}  // namespace flowkeel::sim::recovery
