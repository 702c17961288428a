// A firewall to send packets through.
#pragma once

#include "tests/support/rig.hh"

#include <flowkeel/firewall/filter.hh>
#include <flowkeel/policy/reader.hh>

namespace flowkeel::test {

struct FirewallRig : Rig {
  explicit FirewallRig(std::string_view rules = "accept outbound", uint32_t capacity = 1024) {
    settings.unanswered = settings.timeouts.udp;
    reload(rules);
    EXPECT_TRUE(filter.connections.allocate(capacity, 1) && filter.connections6.allocate(capacity, 1));
    head.add("connections", filter.connections);
    head.add("connections6", filter.connections6);
  }
  void reload(std::string_view rules) {
    current.install(std::make_shared<firewall::Regime>(policy::read_policy(rules, "rules"), settings, 1,
                                                       current.regime().get()));
  }
  void process(Direction direction, std::span<Work> batch) override { filter.process(direction, batch); }
  // `rule` is numbered from 1.
  uint64_t packets_of(uint32_t rule) const { return current.regime()->total(rule - 1).first; }

  firewall::Settings settings;
  firewall::CurrentRegime current;
  firewall::ConnectionFilter filter{current, 0, [this] { return int64_t{head.now()} * 1'000'000; }};
};

}  // namespace flowkeel::test
