// The invariants of rollback recovery, as the hosts at both ends and an all-seeing eye would check them.
#pragma once

#include "tests/sim/rollback/server.hh"

namespace flowkeel::sim::recovery {

class Observer {
 public:
  Observer(const Server::Design& design, const History& history) : design_(design), history_(history) {}

  void on_logged(Queue queue, const Buffer& packet);
  void on_released(Queue queue, const Buffer& packet);
  void on_suppressed(const Buffer& packet) const;
  void on_quarantined(const Buffer& packet);

  // Every few milliseconds.
  void check_bounds(const Server& server) const;
  // Once traffic and faults have stopped.
  bool drained(const Server& logger) const;
  void check_at_rest(const Server& master, const Server& logger) const;

  bool was_logged(uint64_t number) const { return logged_.contains(number); }
  bool was_quarantined(uint64_t number) const { return quarantined_.contains(number); }

 private:
  struct Output {
    Buffer bytes;
    Queue queue;

    Label label() const { return load<Label>(&bytes[Label::kAt]); }
  };

  void check_history(const Server& master) const;
  void check_mappings() const;

  const Server::Design& design_;
  const History& history_;
  std::map<Queue, std::deque<uint64_t>> owed_;
  std::set<uint64_t> logged_;
  std::set<uint64_t> quarantined_;
  std::map<uint64_t, Output> released_;
  std::set<uint64_t> tickets_;
};

}  // namespace flowkeel::sim::recovery
