// Who may send to an endpoint mapping.
#include "tests/support/nat_rig.hh"

namespace flowkeel::test {
namespace {

struct Filter : testing::TestWithParam<Filtering> {
  static NatRig::Setup setup(PortRange ports = {20000, 29999}) {
    NatRig::Setup setup(Style::kEndpoint, ports);
    setup.behaviour.filtering = GetParam();
    return setup;
  }
  static Drop unless(bool open) { return open ? Drop::kNone : Drop::kFiltered; }
  const Drop other_port = unless(GetParam() != Filtering::kAddressAndPort);
  const Drop other_host = unless(GetParam() == Filtering::kEndpoint);
};
INSTANTIATE_TEST_SUITE_P(, Filter,
                         testing::Values(Filtering::kEndpoint, Filtering::kAddress,
                                         Filtering::kAddressAndPort),
                         [](const auto& info) {
                           return info.index == 0 ? "endpoint" : info.index == 1 ? "address" : "port";
                         });

TEST_P(Filter, LetsInOnlyWhomTheHostHasSentTo) {
  for (bool udp : {true, false}) {
    NatRig rig(setup());
    auto packet = [&](End from, End to) { return udp ? udp_packet(from, to) : tcp_packet(from, to, kSyn); };
    ASSERT_TRUE(rig.passes(kOut, packet(kClient, kServer)));
    End seen = source_of(rig.out);
    EXPECT_EQ(rig.send(kIn, packet(kStranger, seen)), other_host);
    ASSERT_TRUE(rig.passes(kOut, packet(kClient, kStranger)));
    EXPECT_EQ(source_of(rig.out), seen);
    for (bool failed_over : {false, true}) {
      if (failed_over) rig.fail_over();
      for (End peer : {kServer, kStranger}) {
        ASSERT_TRUE(rig.passes(kIn, packet(peer, seen)));
        EXPECT_EQ(rig.out, packet(peer, kClient));
        EXPECT_EQ(rig.send(kIn, packet({peer.host, 9}, seen)), other_port);
        EXPECT_TRUE(rig.passes(kIn, error_packet(kRouter, packet(seen, peer))));
      }
      EXPECT_EQ(rig.send(kIn, packet({kRouter, 80}, seen)), other_host);
      EXPECT_EQ(rig.send(kIn, error_packet(kRouter, packet(seen, {kRouter, 80}))), other_host);
    }
  }
}

TEST_P(Filter, AFilteredPacketKeepsNothingAlive) {
  NatRig rig(setup());
  End seen = seen_as(rig, kClient);
  rig.wait(kTimeouts.udp);
  EXPECT_EQ(rig.send(kIn, udp_packet(kStranger, seen)), other_host);
  rig.wait(1);
  EXPECT_EQ(rig.passes(kIn, udp_packet(kServer, seen)), other_host == Drop::kNone);
}

TEST_P(Filter, APermitLapsesByItself) {
  NatRig rig(setup());
  End seen = seen_as(rig, kClient);
  seen_as(rig, kClient, kStranger);
  for (int i = 0; i < 2; i++) {
    rig.wait(kTimeouts.udp);
    seen_as(rig, kClient);
  }
  EXPECT_EQ(rig.send(kIn, udp_packet(kStranger, seen)), other_host);
}

TEST_P(Filter, EachConnectionOutlivesTheOthersAndWritesNothing) {
  NatRig rig(setup());
  End third{kStranger.host, 82};
  End seen = handshake(rig);
  for (End peer : {kStranger, third}) EXPECT_EQ(handshake(rig, peer), seen);
  for (End peer : {kServer, kStranger}) hang_up(rig, seen, peer);
  ASSERT_TRUE(rig.replicate());
  ASSERT_TRUE(rig.passes(kOut, tcp_packet(kClient, third, kAck)));
  ASSERT_TRUE(rig.passes(kIn, tcp_packet(third, seen, kAck)));
  EXPECT_EQ(rig.head.record_size(), Partition::kRecordHeader);
  rig.wait(kTimeouts.tcp);
  EXPECT_TRUE(rig.passes(kIn, tcp_packet(third, seen, kAck)));
}

TEST_P(Filter, APortsNextOwnerInheritsNoPermit) {
  NatRig rig(setup({20000, 20000}));
  End seen = seen_as(rig, kClient);
  seen_as(rig, kClient, kStranger);
  rig.mappings().erase(rig.mappings().at(0));
  EXPECT_EQ(seen_as(rig, host_number(1)), seen);
  EXPECT_EQ(rig.send(kIn, udp_packet(kStranger, seen)), other_host);
  seen_as(rig, host_number(1), kStranger);
  ASSERT_TRUE(rig.passes(kIn, udp_packet(kStranger, seen)));
  EXPECT_EQ(rig.out, udp_packet(kStranger, host_number(1)));
}

}  // namespace
}  // namespace flowkeel::test
