// Applies thresholds to a verdict's alerts, and logs them with the flow's real ends.
#pragma once

#include <flowkeel/dpi/tokens/eve.hh>

namespace flowkeel::dpi {

class Reporter {
 public:
  // `key` is as the judged side sends. Returns the strongest action: kAlert, kDrop or kReset.
  Action report(const Verdict& verdict, const FlowKey6& key, const Descriptions& descriptions,
                uint64_t microseconds);

  EveLog eve;
  bool enforces = true;

 private:
  struct Tally {
    uint64_t until = 0;
    uint32_t count = 0;
  };

  struct Decision {
    bool logs;
    bool acts;
  };

  Decision decide(const Alert& alert, const FlowKey6& key, uint64_t flow, uint64_t now);

  std::map<std::tuple<uint32_t, Ipv6::Number, Ipv6::Number>, Tally> tallies_;
  uint64_t swept_ = 0;
};

}  // namespace flowkeel::dpi
