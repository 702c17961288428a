// A function stays within its packets, and its replica can follow whatever they do to its state.
#include "tests/fuzz/packets/script.hh"
#include "tests/support/balancer_rig.hh"
#include "tests/support/firewall_rig.hh"
#include "tests/support/monitor_rig.hh"
#include "tests/support/nat_rig.hh"

namespace flowkeel::test {
namespace {

void feed(Script& script, Rig& rig) {
  rig.has_sides = false;
  while (script.remaining_bytes() > 0) {
    Buffer packet = next_packet(script);
    rig.wait(script.PickValueInArray<Millis>({0, 0, 0, 1000, 100'000, 8'000'000}));
    if (!rig.passes(next_direction(script), packet)) EXPECT_EQ(rig.out, packet);
  }
}

void fuzz_nat(Script& script) {
  NatRig::Setup setup(script.ConsumeBool() ? Style::kFlow : Style::kEndpoint, {20000, 20003});
  setup.addresses.emplace_back("fd00:2::fe");
  setup.capacity = 8;
  NatRig rig(setup);
  feed(script, rig);
  rig.fail_over();
}

}  // namespace

void fuzz_function(Script& script) {
  constexpr const char* kRules[] = {"accept outbound\nreject",
                                    "option every-packet\noption pickup\nreject state invalid\naccept"};
  const int kind = script.ConsumeIntegralInRange(0, 4);
  if (kind == 4) return fuzz_nat(script);
  std::unique_ptr<Rig> rig;
  if (kind == 3) {
    rig = std::make_unique<MonitorRig>(8);
  } else if (kind == 2) {
    rig = std::make_unique<BalancerRig>(kBoth, "", 8);
  } else {
    rig = std::make_unique<FirewallRig>(kRules[kind], 8);
  }
  feed(script, *rig);
}

}  // namespace flowkeel::test
