// How the NAT makes and matches mappings.
#include "tests/support/nat_rig.hh"

#include <set>

namespace flowkeel::test {
namespace {

struct EitherNat : testing::TestWithParam<Style> {};
INSTANTIATE_TEST_SUITE_P(, EitherNat, testing::Values(Style::kEndpoint, Style::kFlow),
                         [](const auto& info) { return info.index == 0 ? "endpoint" : "flow"; });

End host_number(uint32_t number) { return {Ipv4::of(kClient.host.value() + number), 20000}; }

TEST_P(EitherNat, UsesEveryPortOnceThenRefusesUntilSomeExpire) {
  NatRig rig(GetParam(), {20000, 20999});
  std::vector<End> seen;
  std::set<uint16_t> ports;
  for (uint32_t i = 0; i < 1000; i++) {
    ASSERT_TRUE(rig.passes(kOut, udp_packet(host_number(i), kServer))) << i;
    ports.insert(seen.emplace_back(source_of(rig.out)).port);
  }
  EXPECT_EQ(seen[0], (End{kPublic, 20000})) << "a free port is kept";
  EXPECT_EQ(ports.size(), 1000);
  EXPECT_EQ(*ports.begin(), 20000);
  EXPECT_EQ(*ports.rbegin(), 20999);
  EXPECT_EQ(rig.send(kOut, udp_packet(host_number(1000), kServer)), Drop::kNoPort);
  EXPECT_TRUE(rig.passes(kOut, tcp_packet(host_number(1000), kServer, kSyn))) << "TCP has ports of its own";
  EXPECT_EQ(rig.passes(kOut, udp_packet(host_number(1000), kStranger)), GetParam() == Style::kFlow);

  rig.wait(kTimeouts.udp);
  for (uint32_t i = 1; i < 1000; i++) {
    ASSERT_TRUE(rig.passes(kIn, udp_packet(kServer, seen[i])));
    ASSERT_EQ(rig.out, udp_packet(kServer, host_number(i)));
  }
  rig.wait(1);
  ASSERT_TRUE(rig.passes(kOut, udp_packet(host_number(1001), kServer)));
  EXPECT_EQ(source_of(rig.out), seen[0]);
}

TEST_P(EitherNat, GivesAHostOneAddressOfThePool) {
  NatRig rig(GetParam());
  rig.nat.inputs[0].sources = {kPublic, address("198.18.2.253"), address("198.18.2.252")};
  std::set<uint32_t> used;
  for (uint32_t i = 0; i < 100; i++) {
    ASSERT_TRUE(rig.passes(kOut, udp_packet(host_number(i), kServer)));
    Ipv4 first = source_of(rig.out).host;
    ASSERT_TRUE(rig.passes(kOut, tcp_packet({host_number(i).host, 7}, kStranger, kSyn)));
    EXPECT_EQ(source_of(rig.out).host, first);
    used.insert(first.raw);
  }
  EXPECT_EQ(used.size(), 3);
}

TEST_P(EitherNat, MatchesOnlyFromTheProperSideAndSender) {
  NatRig rig(GetParam(), {20000, 29999}, 1);
  ASSERT_TRUE(rig.passes(kOut, udp_packet(kClient, kServer)));
  End seen = source_of(rig.out);
  EXPECT_EQ(rig.send(kIn, udp_packet(kClient, kServer)), Drop::kNoFlow);
  EXPECT_EQ(rig.send(kIn, udp_packet(kServer, kClient)), Drop::kNoFlow);
  EXPECT_EQ(rig.send(kOut, udp_packet(kServer, seen)), Drop::kTableFull);
  EXPECT_EQ(rig.send(kOut, ip_packet(kClient.host, kServer.host, 47, Buffer(8), 4)), Drop::kUnsupported);
  EXPECT_EQ(rig.passes(kIn, udp_packet(kStranger, seen)), GetParam() == Style::kEndpoint);
}

TEST(EndpointNat, TheEndOfOneConnectionSparesAnotherOnTheSameMapping) {
  for (bool first_ends : {true, false}) {
    NatRig rig(Style::kEndpoint);
    End seen = handshake(rig, kServer);
    EXPECT_EQ(handshake(rig, kStranger), seen);
    hang_up(rig, seen, first_ends ? kServer : kStranger);
    rig.wait(kTimeouts.tcp);
    EXPECT_TRUE(rig.passes(kIn, tcp_packet(first_ends ? kStranger : kServer, seen, kAck)));
  }
}

TEST(EndpointNat, AStrangersResetChangesNothing) {
  NatRig rig(Style::kEndpoint);
  End seen = handshake(rig);
  EXPECT_TRUE(rig.passes(kIn, tcp_packet(kStranger, seen, kRst)));
  EXPECT_TRUE(rig.passes(kOut, tcp_packet(kClient, kStranger, kRst)));
  rig.wait(kTimeouts.tcp);
  EXPECT_TRUE(rig.passes(kIn, tcp_packet(kServer, seen, kAck)));
}

TEST(FlowNat, AMillionFlowsTakeAtMost160BytesEach) {
  constexpr uint32_t kFlows = 1'000'000;
  NatRig rig(Style::kFlow, {1024, 65535}, kFlows);
  rig.head.set_mode(Partition::Mode::kLocal);
  Buffer packet = udp_packet(kClient, kServer);
  for (uint32_t i = 0; i < kFlows; i++) {
    put16(packet, 20, 1024 + i % 1000);
    put16(packet, 22, 1 + i / 1000);
    ASSERT_TRUE(rig.passes(kOut, packet));
  }
  EXPECT_EQ(rig.nat.mappings.size(), kFlows);
  EXPECT_LE(rig.nat.mappings.memory(), size_t{160} * kFlows);
}

}  // namespace
}  // namespace flowkeel::test
