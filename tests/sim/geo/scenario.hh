// Instances that share convergent objects over a bad network, while they crash, fail over, join and leave.
#pragma once

#include "tests/sim/geo/site.hh"

#include <set>

namespace flowkeel::sim::sharing {

class Scenario {
 public:
  struct Totals {
    uint64_t updates = 0;
    uint64_t deletions = 0;
    uint64_t crashes = 0;
    uint64_t failovers = 0;
    uint64_t joins = 0;
    uint64_t leaves = 0;
    uint64_t partitions = 0;
    uint64_t snapshots = 0;
    uint64_t streamed = 0;

    std::string text() const;
  };

  Scenario(uint64_t seed, const geo::Safeguards& safeguards, bool verbose);
  // Throws on a violation.
  void run(Totals& totals);

 private:
  void note(const std::string& what) const;
  Site* any_site();
  void step();
  void update(Site& site);
  void disturb();
  void join();
  void control();
  void observe(Site& site);
  bool settled();
  void check_the_end();

  const geo::Safeguards safeguards_;
  const bool verbose_;
  Wan wan_;
  Totals* totals_ = nullptr;
  geo::Roster roster_;
  std::list<Site> sites_;
  uint32_t sites_made_ = 0;
  uint32_t flows_made_ = 0;
  bool intact_ = true;  // no site has gone or failed over
  // By the site that made them: how many counts it must not lose, and the most that any other has seen.
  std::map<uint32_t, int64_t> owed_;
  std::map<uint32_t, int64_t> made_;
};

}  // namespace flowkeel::sim::sharing
