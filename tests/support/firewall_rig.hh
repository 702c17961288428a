// A firewall to send packets through.
#pragma once

#include "tests/support/rig.hh"

#include <flowkeel/functions/connection_filter.hh>

namespace flowkeel::test {

struct FirewallRig : Rig {
  explicit FirewallRig(std::string_view rules = "accept outbound", uint32_t capacity = 1024) {
    EXPECT_FALSE(filter.rules.parse(rules));
    EXPECT_TRUE(filter.connections.allocate(capacity, 1));
    head.add("connections", filter.connections);
  }
  void process(Direction direction, std::span<Work> batch) override { filter.process(direction, batch); }
  ConnectionFilter filter;
};

}  // namespace flowkeel::test
