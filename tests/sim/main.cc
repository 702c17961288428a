// Runs a simulator:  sim [--mode chain|rollback|geo] [--seeds N] [--first SEED] [--without SAFEGUARD] [--verbose]
#include "tests/sim/geo/scenario.hh"
#include "tests/sim/rollback/scenario.hh"
#include "tests/sim/scenario.hh"

#include <cinttypes>
#include <cstdio>

namespace {

using namespace flowkeel;

struct Options {
  std::string_view mode = "chain";
  uint64_t seeds = 1;
  uint64_t first = 1;
  bool verbose = false;
  std::vector<std::string_view> without;
  std::string repeated;  // the flags that a replay needs
};

int usage() {
  std::fputs(
      "usage: sim [--mode chain|rollback|geo] [--seeds N] [--first SEED] [--verbose] [--without SAFEGUARD]\n"
      "  chain:     read-stamps, epochs, leases, tail-retransmission, reverse-hold\n"
      "  rollback:  vector-clocks, watermarks, tail-probes, first-snapshot, pal-order, logged-values\n"
      "  geo:       relays, tombstones, seat-handover, commit\n",
      stderr);
  return 2;
}

template <class Scenario>
int simulate(const char* program, const Options& options, const auto& safeguards,
             const std::map<std::string_view, bool*>& switches) {
  for (std::string_view name : options.without) {
    if (!switches.contains(name)) return usage();
    *switches.at(name) = false;
  }
  typename Scenario::Totals totals;
  for (uint64_t seed = options.first; seed < options.first + options.seeds; seed++) {
    try {
      Scenario(seed, safeguards, options.verbose).run(totals);
    } catch (const std::exception& violation) {
      std::printf("seed %" PRIu64 ": %s\nreplay: %s --first %" PRIu64 " --verbose%s\n", seed,
                  violation.what(), program, seed, options.repeated.c_str());
      return 1;
    }
  }
  std::printf("%" PRIu64 " seeds, no violation: %s\n", options.seeds, totals.text().c_str());
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  for (int i = 1; i < argc; i++) {
    std::string_view flag = argv[i];
    const char* value = flag != "--verbose" && i + 1 < argc ? argv[++i] : "";
    auto number = parse_number(value, UINT64_MAX / 2);
    if (flag == "--verbose") {
      options.verbose = true;
    } else if ((flag == "--seeds" || flag == "--first") && number) {
      (flag == "--seeds" ? options.seeds : options.first) = *number;
    } else if (flag == "--mode" || flag == "--without") {
      (flag == "--mode" ? options.mode : options.without.emplace_back()) = value;
      options.repeated.append(" ").append(flag).append(" ").append(value);
    } else {
      return usage();
    }
  }

  if (options.mode == "chain") {
    chain::Safeguards on;
    return simulate<sim::Scenario>(argv[0], options, on,
                                   {{"read-stamps", &on.read_stamps},
                                    {"epochs", &on.epochs},
                                    {"leases", &on.leases},
                                    {"tail-retransmission", &on.tail_retransmission},
                                    {"reverse-hold", &on.reverse_hold}});
  }
  if (options.mode == "geo") {
    geo::Safeguards on;
    return simulate<sim::sharing::Scenario>(argv[0], options, on,
                                            {{"relays", &on.relays},
                                             {"tombstones", &on.tombstones},
                                             {"seat-handover", &on.seat_handover},
                                             {"commit", &on.commit}});
  }
  if (options.mode != "rollback") return usage();
  rollback::Safeguards on;
  return simulate<sim::recovery::Scenario>(argv[0], options, on,
                                           {{"vector-clocks", &on.vector_clocks},
                                            {"watermarks", &on.watermarks},
                                            {"tail-probes", &on.tail_probes},
                                            {"first-snapshot", &on.first_snapshot},
                                            {"pal-order", &journal_safeguards.order},
                                            {"logged-values", &journal_safeguards.values}});
}
