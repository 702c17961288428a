// The monitor's counts.
#include "tests/support/monitor_rig.hh"

namespace flowkeel::test {
namespace {

TEST(Monitor, CountsBothWaysAndPassesWhatItCannotTrack) {
  MonitorRig rig(1);
  Buffer padded = udp_packet(kClient, kServer, Buffer(2));
  padded.resize(46);
  EXPECT_TRUE(rig.passes(kOut, padded));
  EXPECT_TRUE(rig.passes(kIn, udp_packet(kServer, kClient, Buffer(72))));
  EXPECT_TRUE(rig.passes(kIn, with_fragment_field(udp_packet(kServer, kClient, Buffer(12)), 0x2000)));
  auto usage = rig.meter.flows.look_up(key_of(kClient, kServer, ip::kUdp));
  ASSERT_TRUE(usage);
  EXPECT_EQ(usage->packets, (std::array<uint64_t, 2>{1, 1}));
  EXPECT_EQ(usage->bytes, (std::array<uint64_t, 2>{30, 100}));
  EXPECT_EQ(rig.meter.packets.peek(), 3);
  EXPECT_EQ(rig.meter.bytes.peek(), 170);
  EXPECT_EQ(rig.meter.flows.refusals(), 1);
  EXPECT_NE(rig.head.take_stamp(), 0) << "the totals hold the whole batch";
}

}  // namespace
}  // namespace flowkeel::test
