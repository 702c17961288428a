// A monitor to send packets through.
#pragma once

#include "tests/support/rig.hh"

#include <flowkeel/functions/flow_meter.hh>

namespace flowkeel::test {

struct MonitorRig : Rig {
  explicit MonitorRig(uint32_t capacity = 1024) {
    EXPECT_TRUE(meter.flows.allocate(capacity, 1));
    head.add("flows", meter.flows);
    head.add("packets", meter.packets);
    head.add("bytes", meter.bytes);
  }
  void process(Direction direction, std::span<Work> batch) override { meter.process(direction, batch); }
  FlowMeter meter;
};

}  // namespace flowkeel::test
