// Runs the chain simulator:  sim [--seeds N] [--first SEED] [--without SAFEGUARD] [--verbose]
#include "tests/sim/scenario.hh"

#include <cinttypes>
#include <cstdio>

namespace {

using flowkeel::chain::Safeguards;

bool switch_off(std::string_view name, Safeguards& safeguards) {
  const std::map<std::string_view, bool*> all = {{"read-stamps", &safeguards.read_stamps},
                                                 {"epochs", &safeguards.epochs},
                                                 {"leases", &safeguards.leases},
                                                 {"tail-retransmission", &safeguards.tail_retransmission},
                                                 {"reverse-hold", &safeguards.reverse_hold}};
  auto found = all.find(name);
  if (found != all.end()) *found->second = false;
  return found != all.end();
}

}  // namespace

int main(int argc, char** argv) {
  uint64_t seeds = 1;
  uint64_t first = 1;
  bool verbose = false;
  Safeguards safeguards;
  std::string replay;
  for (int i = 1; i < argc; i++) {
    std::string_view flag = argv[i];
    const char* value = flag != "--verbose" && i + 1 < argc ? argv[++i] : "";
    auto number = flowkeel::parse_number(value, UINT64_MAX / 2);
    if (flag == "--verbose") {
      verbose = true;
    } else if ((flag == "--seeds" || flag == "--first") && number) {
      (flag == "--seeds" ? seeds : first) = *number;
    } else if (flag == "--without" && switch_off(value, safeguards)) {
      replay.append(" --without ").append(value);
    } else {
      std::fputs(
          "usage: sim [--seeds N] [--first SEED] [--verbose]\n"
          "           [--without read-stamps|epochs|leases|tail-retransmission|reverse-hold]\n",
          stderr);
      return 2;
    }
  }

  flowkeel::sim::Scenario::Totals totals;
  for (uint64_t seed = first; seed < first + seeds; seed++) {
    try {
      flowkeel::sim::Scenario(seed, safeguards, verbose).run(totals);
    } catch (const std::exception& violation) {
      std::printf("seed %" PRIu64 ": %s\nreplay: %s --first %" PRIu64 " --verbose%s\n", seed,
                  violation.what(), argv[0], seed, replay.c_str());
      return 1;
    }
  }
  std::printf("%" PRIu64 " seeds, no violation: %zu packets delivered, %zu failovers, %zu planned moves\n",
              seeds, totals.delivered, totals.failovers, totals.moves);
  return 0;
}
