// A NAT to send packets through.
#pragma once

#include "tests/support/rig.hh"

#include <flowkeel/functions/translator.hh>

namespace flowkeel::test {

using Style = Translator::Style;

struct NatRig : Rig {
  explicit NatRig(Style style, PortRange ports = {20000, 29999}, uint32_t capacity = 8192) {
    Pattern outbound;
    outbound.action = Pattern::Action::kMap;
    outbound.sources = {kPublic};
    outbound.source_ports = ports;
    outbound.reply_output = 1;
    nat.style = style;
    nat.inputs = {outbound, Pattern{}};
    EXPECT_TRUE(nat.mappings.allocate(capacity, 1));
    head.add("mappings", nat.mappings);
  }
  void process(Direction direction, std::span<Work> batch) override { nat.process(index(direction), batch); }
  Translator nat{1};
};

}  // namespace flowkeel::test
