// How the NAT makes and matches mappings.
#include "tests/support/nat_rig.hh"

#include <set>

namespace flowkeel::test {
namespace {

struct EitherNat : testing::TestWithParam<Style> {};
INSTANTIATE_TEST_SUITE_P(, EitherNat, testing::Values(Style::kEndpoint, Style::kFlow),
                         [](const auto& info) { return info.index == 0 ? "endpoint" : "flow"; });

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

TEST_P(EitherNat, MatchesOnlyFromTheProperSideAndSender) {
  NatRig::Setup setup(GetParam());
  setup.capacity = 1;
  NatRig rig(setup);
  ASSERT_TRUE(rig.passes(kOut, udp_packet(kClient, kServer)));
  End seen = source_of(rig.out);
  EXPECT_EQ(rig.send(kIn, udp_packet(kClient, kServer)), Drop::kNoFlow);
  EXPECT_EQ(rig.send(kIn, udp_packet(kServer, kClient)), Drop::kNoFlow);
  EXPECT_EQ(rig.send(kOut, udp_packet(kServer, seen)), Drop::kTableFull);
  EXPECT_EQ(rig.send(kOut, ip_packet(kClient.host, kServer.host, 47, Buffer(8), 4)), Drop::kUnsupported);
  EXPECT_EQ(rig.passes(kIn, udp_packet(kStranger, seen)), GetParam() == Style::kEndpoint);
}

TEST_P(EitherNat, ABurstThatFillsTheTableEvictsNothingAndIsCounted) {
  NatRig::Setup setup(GetParam());
  setup.capacity = 1000;
  NatRig rig(setup);
  End connection = handshake(rig);
  End stream = seen_as(rig, kClient);
  for (uint32_t round = 0; round < 2; round++) {
    for (uint32_t i = 1; i <= 5000; i++) {
      Drop expected = round == 0 && i <= 998 ? Drop::kNone : Drop::kTableFull;
      ASSERT_EQ(rig.send(kOut, udp_packet(host_number(5000 * round + i), kServer)), expected) << i;
    }
    EXPECT_EQ(rig.mappings().refusals(), round == 0 ? 4002 : 5000);
    ASSERT_TRUE(rig.passes(kIn, tcp_packet(kServer, connection, kAck)));
    EXPECT_EQ(rig.out, tcp_packet(kServer, kClient, kAck));
    EXPECT_EQ(seen_as(rig, kClient), stream);
    if (round == 0) rig.fail_over();
  }
  rig.pass_time(2 * kTimeouts.udp);
  EXPECT_TRUE(rig.passes(kOut, udp_packet(host_number(1), kServer)));
  EXPECT_TRUE(rig.passes(kIn, tcp_packet(kServer, connection, kAck)));
}

TEST_P(EitherNat, DefaultTimeoutsAreAsLongAsTheRfcsAsk) {
  NatRig rig(GetParam());
  auto lasts = [&](const Buffer& first, auto reply, Millis seconds) {
    EXPECT_TRUE(rig.passes(kOut, first));
    End seen = first[9] == ip::kIcmp ? End{kPublic, load<Be16>(&rig.out[24]).value()} : source_of(rig.out);
    rig.wait(seconds * 1000);
    return rig.passes(kIn, reply(seen));
  };
  auto datagram = [](End seen) { return udp_packet(kServer, seen); };
  auto segment = [](End seen) { return tcp_packet(kServer, seen, kAck); };
  auto pong = [](End seen) { return icmp_packet(kServer.host, kPublic, icmp::kEchoReply, seen.port); };
  EXPECT_TRUE(lasts(udp_packet(kClient, kServer), datagram, 300));
  EXPECT_TRUE(lasts(icmp_packet(kClient.host, kServer.host, icmp::kEcho, 9), pong, 60));
  EXPECT_TRUE(lasts(tcp_packet(kClient, kServer, kSyn), segment, 240));
  EXPECT_TRUE(lasts(tcp_packet(kClient, kServer, kAck), segment, 124 * 60));
  EXPECT_TRUE(lasts(tcp_packet(kClient, kServer, kRst), segment, 240));
}

TEST_P(EitherNat, CarriesASimultaneousOpen) {
  NatRig rig(GetParam());
  End seen{kPublic, 20000};
  End client = host_number(0);
  EXPECT_EQ(rig.send(kIn, tcp_packet(kServer, seen, kSyn)), Drop::kNoFlow) << "too early, and not answered";
  EXPECT_EQ(rig.mappings().size(), 0);
  for (uint8_t flags : {+kSyn, kSyn | kAck}) {
    ASSERT_TRUE(rig.passes(kOut, tcp_packet(client, kServer, flags)));
    EXPECT_EQ(rig.out, tcp_packet(seen, kServer, flags));
    ASSERT_TRUE(rig.passes(kIn, tcp_packet(kServer, seen, flags)));
    EXPECT_EQ(rig.out, tcp_packet(kServer, client, flags));
  }
  rig.wait(kTimeouts.tcp);
  EXPECT_TRUE(rig.passes(kIn, tcp_packet(kServer, seen, kAck)));
}

TEST_P(EitherNat, InboundRefreshIsAChoice) {
  for (bool refreshes : {true, false}) {
    NatRig::Setup setup(GetParam());
    setup.behaviour.inbound_refresh = refreshes;
    NatRig rig(setup);
    End seen = seen_as(rig, kClient);
    rig.wait(kTimeouts.udp);
    EXPECT_EQ(seen_as(rig, kClient), seen);
    rig.wait(kTimeouts.udp);
    EXPECT_TRUE(rig.passes(kIn, udp_packet(kServer, seen)));
    rig.wait(1);
    EXPECT_EQ(rig.passes(kIn, udp_packet(kServer, seen)), refreshes);
  }
}

TEST_P(EitherNat, TranslatesEveryKindOfErrorAndNoneEndsAMapping) {
  NatRig rig(GetParam());
  End seen = handshake(rig);
  End stream = seen_as(rig, kClient);
  ASSERT_TRUE(rig.passes(kOut, icmp_packet(kClient.host, kServer.host, icmp::kEcho, 9)));
  Buffer ping = rig.out;
  const std::pair<Buffer, Buffer> causes[] = {
      {tcp_packet(seen, kServer, kAck), tcp_packet(kClient, kServer, kAck)},
      {udp_packet(stream, kServer), udp_packet(kClient, kServer)},
      {with_options(udp_packet(stream, kServer), Buffer(8, 1)),
       with_options(udp_packet(kClient, kServer), Buffer(8, 1))},
      {ping, icmp_packet(kClient.host, kServer.host, icmp::kEcho, 9)}};
  for (const auto& [outside, inside] : causes) {
    for (uint8_t type : {3, 11, 12}) {
      ASSERT_TRUE(rig.passes(kIn, icmp_packet(kRouter, kPublic, type, 1400, outside)));
      EXPECT_EQ(rig.out, icmp_packet(kRouter, kClient.host, type, 1400, inside));
    }
    ASSERT_TRUE(rig.passes(kOut, inside));
    EXPECT_EQ(rig.out, outside);
  }
  // From a router on the inside, whose address is hidden too.
  ASSERT_TRUE(rig.passes(kOut, error_packet(host_number(7).host, udp_packet(kServer, kClient))));
  EXPECT_EQ(rig.out, error_packet(kPublic, udp_packet(kServer, stream)));
  EXPECT_EQ(rig.send(kOut, error_packet(kClient.host, udp_packet(kServer, host_number(1)))), Drop::kNoFlow);
}

TEST_P(EitherNat, ChecksAQuotedIpHeaderButNotItsTransportChecksum) {
  NatRig rig(GetParam());
  Buffer sent = udp_packet(seen_as(rig, kClient), kServer);
  sent[26]++;
  EXPECT_TRUE(rig.passes(kIn, error_packet(kRouter, sent)));
  sent[10]++;
  EXPECT_EQ(rig.send(kIn, error_packet(kRouter, sent)), Drop::kBadChecksum);
}

TEST_P(EitherNat, LeavesAnErrorsExtensionsAlone) {
  NatRig rig(GetParam());
  auto extended = [](Ipv4 to, Buffer quoted) {
    quoted.resize(128);
    quoted.insert(quoted.end(), {0x20, 0, 0xde, 0xfa, 0, 4, 1, 1});
    return icmp_packet(kRouter, to, icmp::kTimeExceeded, 128 / 4, quoted);
  };
  ASSERT_TRUE(rig.passes(kIn, extended(kPublic, udp_packet(seen_as(rig, kClient), kServer))));
  EXPECT_EQ(rig.out, extended(kClient.host, udp_packet(kClient, kServer)));
}

TEST_P(EitherNat, DropsOtherIcmp) {
  NatRig rig(GetParam());
  Buffer sent = udp_packet(seen_as(rig, kClient), kServer);
  for (uint8_t type : {4, 5, 9, 13, 15, 17, 200}) {
    EXPECT_EQ(rig.send(kIn, icmp_packet(kRouter, kPublic, type, 0, sent)), Drop::kUnsupported) << +type;
    EXPECT_EQ(rig.send(kOut, icmp_packet(kClient.host, kRouter, type, 0)), Drop::kUnsupported) << +type;
  }
}

TEST_P(EitherNat, OpeningAndClosingHaveTimeoutsOfTheirOwn) {
  NatRig::Setup setup(GetParam());
  setup.behaviour.timeouts.tcp_closing = 1000;
  NatRig rig(setup);
  ASSERT_TRUE(rig.passes(kOut, tcp_packet(kClient, kServer, kSyn)));
  End seen = source_of(rig.out);
  rig.wait(kTimeouts.tcp_opening);
  EXPECT_EQ(handshake(rig), seen);
  hang_up(rig, seen);
  rig.wait(1001);
  EXPECT_EQ(rig.send(kIn, tcp_packet(kServer, seen, kAck)), Drop::kNoFlow);
}

TEST_P(EitherNat, ChangesOnlyTheAddressAndPort) {
  NatRig rig(GetParam());
  std::string command = "PORT 198,18,1,1,19,136\r\n";
  Buffer payload(command.begin(), command.end());
  auto marked = [](Buffer packet) {
    packet[1] = 0xb9;
    put16(packet, 4, 0x1234);
    return resealed(packet);
  };
  End ftp{kServer.host, 21};
  End seen = handshake(rig, ftp);
  ASSERT_TRUE(rig.passes(kOut, marked(tcp_packet(kClient, ftp, kAck, payload))));
  EXPECT_EQ(rig.out, marked(tcp_packet(seen, ftp, kAck, payload)));
  End sip{kServer.host, 5060};
  ASSERT_TRUE(rig.passes(kOut, udp_packet(kClient, sip, payload)));
  EXPECT_EQ(rig.out, udp_packet(source_of(rig.out), sip, payload));
}

TEST_P(EitherNat, AnInsideHostMayHaveAnOutsideHostsAddress) {
  NatRig rig(GetParam());
  End twin{kServer.host, 5000};
  End seen = seen_as(rig, twin, kServer);
  ASSERT_TRUE(rig.passes(kIn, udp_packet(kServer, seen)));
  EXPECT_EQ(rig.out, udp_packet(kServer, twin));
}

TEST(EndpointNat, OneMappingServesEveryPeerOfOneProtocol) {
  NatRig rig;
  seen_as(rig, host_number(1));
  End seen = seen_as(rig, host_number(0));
  EXPECT_NE(seen.port, 20000) << "it was taken";
  EXPECT_EQ(seen_as(rig, host_number(0), kStranger), seen);
  EXPECT_EQ(rig.send(kIn, tcp_packet(kServer, seen, kSyn)), Drop::kNoFlow);
  EXPECT_EQ(handshake(rig, kServer), handshake(rig, kStranger));
  rig.fail_over();
  EXPECT_EQ(seen_as(rig, host_number(0), {kRouter, 53}), seen);
}

TEST(EndpointNat, APingKeepsItsIdentifierForEveryHost) {
  NatRig rig;
  ASSERT_TRUE(rig.passes(kOut, icmp_packet(kClient.host, kServer.host, icmp::kEcho, 9)));
  uint16_t identifier = load<Be16>(&rig.out[24]).value();
  ASSERT_TRUE(rig.passes(kOut, icmp_packet(kClient.host, kRouter, icmp::kEcho, 9)));
  EXPECT_EQ(rig.out, icmp_packet(kPublic, kRouter, icmp::kEcho, identifier));
}

TEST(EndpointNat, AcceptsAConnectionFromOutsideToAMapping) {
  NatRig rig;
  End seen = handshake(rig);
  hang_up(rig, seen);
  ASSERT_TRUE(rig.passes(kIn, tcp_packet(kStranger, seen, kSyn)));
  ASSERT_TRUE(rig.passes(kOut, tcp_packet(kClient, kStranger, kSyn | kAck)));
  ASSERT_TRUE(rig.passes(kIn, tcp_packet(kStranger, seen, kAck)));
  rig.wait(kTimeouts.tcp);
  EXPECT_TRUE(rig.passes(kIn, tcp_packet(kStranger, seen, kAck)));
}

TEST(EndpointNat, AResetKeepsNothingAlive) {
  NatRig::Setup setup;
  setup.behaviour.inbound_refresh = false;
  NatRig rig(setup);
  End seen = handshake(rig);
  rig.wait(kTimeouts.tcp);
  ASSERT_TRUE(rig.passes(kIn, tcp_packet(kStranger, seen, kSyn)));
  ASSERT_TRUE(rig.passes(kOut, tcp_packet(kClient, kStranger, kRst | kAck)));
  rig.wait(1);
  EXPECT_EQ(rig.send(kIn, tcp_packet(kStranger, seen, kSyn)), Drop::kNoFlow);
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
  NatRig::Setup setup(Style::kFlow, {1024, 65535});
  setup.capacity = kFlows;
  setup.behaviour.host_limit = kFlows;  // so that the table of hosts counts too
  NatRig rig(setup);
  rig.head.set_mode(Partition::Mode::kLocal);
  Buffer packet = udp_packet(kClient, kServer);
  for (uint32_t i = 0; i < kFlows; i++) {
    put16(packet, 20, 1024 + i % 1000);
    put16(packet, 22, 1 + i / 1000);
    ASSERT_TRUE(rig.passes(kOut, packet));
  }
  EXPECT_EQ(rig.mappings().size(), kFlows);
  EXPECT_LE(rig.core.four->memory(), size_t{160} * kFlows);
}

}  // namespace
}  // namespace flowkeel::test
