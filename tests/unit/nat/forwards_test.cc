// Port forwards and hairpinning.
#include "tests/support/nat_rig.hh"

namespace flowkeel::test {
namespace {

const End kFront{kPublic, 80};
const End kBack{address("198.18.1.200"), 8080};

struct Forwarding : testing::TestWithParam<Style> {
  // Expects `sent` to leave by the port for `leaves` as `becomes`.
  static void turns(Rig& rig, Direction arrives, const Buffer& sent, Direction leaves,
                    const Buffer& becomes) {
    rig.has_sides = false;
    ASSERT_EQ(rig.send(arrives, sent), Drop::kNone);
    EXPECT_EQ(rig.work.output, index(leaves));
    EXPECT_EQ(rig.out, becomes);
  }
  static void serves(Rig& rig, End client, End front, End back, uint8_t flags = kSyn) {
    turns(rig, kIn, tcp_packet(client, front, flags), kIn, tcp_packet(client, back, flags));
    turns(rig, kOut, tcp_packet(back, client, flags | kAck), kOut, tcp_packet(front, client, flags | kAck));
    turns(rig, kIn, tcp_packet(client, front, kAck), kIn, tcp_packet(client, back, kAck));
  }
  static void relays(Rig& rig, End client, End front, End back) {
    turns(rig, kIn, udp_packet(client, front), kIn, udp_packet(client, back));
    turns(rig, kOut, udp_packet(back, client), kOut, udp_packet(front, client));
  }

  NatRig rig{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(, Forwarding, testing::Values(Style::kEndpoint, Style::kFlow),
                         [](const auto& info) { return info.index == 0 ? "endpoint" : "flow"; });

TEST_P(Forwarding, KeepsTheSourceAndTranslatesErrorsBothWays) {
  rig.forward({"tcp 80 198.18.1.200:8080", "TCP 198.18.2.9:443 198.18.1.200:8080",
               "udp 5000-5009 198.18.1.200:6000-6009", "udp 7000-7009 198.18.1.201:53"});
  serves(rig, kServer, kFront, kBack);
  serves(rig, kStranger, {address("198.18.2.9"), 443}, kBack);
  relays(rig, kServer, {kPublic, 5009}, {kBack.host, 6009});
  relays(rig, kServer, {kPublic, 7003}, {address("198.18.1.201"), 53});
  turns(rig, kIn, error_packet(kRouter, tcp_packet(kFront, kServer, kAck)), kIn,
        error_packet(kRouter, tcp_packet(kBack, kServer, kAck)));
  turns(rig, kOut, error_packet(kBack.host, tcp_packet(kServer, kBack, kAck)), kOut,
        error_packet(kPublic, tcp_packet(kServer, kFront, kAck)));
  EXPECT_EQ(rig.send(kIn, udp_packet(kServer, kFront)), Drop::kNoFlow);
  EXPECT_EQ(rig.send(kIn, udp_packet(kServer, {kPublic, 5010})), Drop::kNoFlow);
  EXPECT_EQ(rig.send(kIn, tcp_packet({kRouter, 1}, kFront, kAck)), Drop::kNoFlow);
  EXPECT_EQ(seen_as(rig, {kBack.host, 6004}, kStranger), (End{kPublic, 5004}))
      << "when the server speaks first";
}

TEST_P(Forwarding, OpenConnectionsOutliveAChangeAndAFailover) {
  End next{address("198.18.1.201"), 80};
  rig.forward({"tcp 80 198.18.1.200:8080"});
  serves(rig, kServer, kFront, kBack);
  rig.forward({"tcp 80 198.18.1.201"});
  serves(rig, kStranger, kFront, next);
  rig.forward({});
  rig.fail_over();
  // The server's endpoint now gets a mapping of its own, which must not capture the connection.
  ASSERT_TRUE(rig.passes(kOut, tcp_packet(kBack, {kRouter, 1}, kSyn)));
  rig.pass_time(kTimeouts.tcp_opening);
  serves(rig, kServer, kFront, kBack, kAck);
  serves(rig, kStranger, kFront, next, kAck);
  ASSERT_TRUE(rig.passes(kIn, tcp_packet(kServer, kFront, kRst)));
  EXPECT_EQ(rig.send(kIn, tcp_packet(kServer, kFront, kSyn)), Drop::kNoFlow);
}

TEST_P(Forwarding, ANewForwardWorksAtOnceThoughItsEndsHaveMappings) {
  End taken = seen_as(rig, kClient);
  End former = seen_as(rig, kBack);
  rig.forward({"udp " + std::to_string(taken.port) + " 198.18.1.200:8080"});
  relays(rig, kStranger, taken, kBack);
  relays(rig, kServer, taken, kClient);
  relays(rig, kServer, former, kBack);
}

TEST_P(Forwarding, ClientsCannotFillTheTable) {
  NatRig::Setup setup(GetParam());
  setup.behaviour.forward_limit = 10;
  NatRig small(setup);
  small.forward({"udp 80 198.18.1.200:8080"});
  for (uint16_t port = 1; port <= 10; port++) relays(small, {kServer.host, port}, kFront, kBack);
  small.fail_over();
  EXPECT_EQ(small.send(kIn, udp_packet(kStranger, kFront)), Drop::kHostLimit);
  seen_as(small, kClient);
  small.pass_time(2 * kTimeouts.udp);
  small.sweep();
  relays(small, kStranger, kFront, kBack);
}

TEST_P(Forwarding, AnOpenConnectionWaitsForNothing) {
  rig.forward({"tcp 80 198.18.1.200:8080"});
  serves(rig, kServer, kFront, kBack);
  seen_as(rig, kClient);
  ASSERT_TRUE(rig.replicate());
  rig.mappings().erase(rig.mappings().at(1));
  rig.write();
  serves(rig, kServer, kFront, kBack, kAck);
  EXPECT_EQ(rig.work.stamp, 0);
  EXPECT_EQ(rig.head.record_size(), Partition::kRecordHeader);
}

TEST_P(Forwarding, HairpinsToAForwardWithThePublicSource) {
  rig.forward({"tcp 80 198.18.1.200:8080", "udp 80 198.18.1.200:8080"});
  for (End client : {host_number(0), End{kBack.host, 20001}}) {
    End seen{kPublic, client.port};
    turns(rig, kOut, tcp_packet(client, kFront, kSyn), kIn, tcp_packet(seen, kBack, kSyn));
    EXPECT_NE(rig.work.stamp, 0);
    turns(rig, kOut, tcp_packet(kBack, seen, kSyn | kAck), kIn, tcp_packet(kFront, client, kSyn | kAck));
    turns(rig, kOut, udp_packet(client, kFront), kIn, udp_packet(seen, kBack));
    turns(rig, kOut, udp_packet(kBack, seen), kIn, udp_packet(kFront, client));
    turns(rig, kOut, error_packet(kBack.host, udp_packet(seen, kBack)), kIn,
          error_packet(kPublic, udp_packet(client, kFront)));
  }
  EXPECT_EQ(rig.send(kOut, udp_packet(kClient, {kPublic, 81})), Drop::kNoFlow);
}

TEST_P(Forwarding, AHairpinnedPacketWaitsForItsSourcesMappingToo) {
  rig.forward({"udp 80 198.18.1.200:8080"});
  rig.has_sides = false;
  ASSERT_TRUE(rig.passes(kOut, udp_packet(kClient, kFront)));
  ASSERT_TRUE(rig.replicate());
  auto source = rig.mappings().at(0);
  rig.mappings().update(source, *source, kTimeouts.udp);
  rig.write();
  ASSERT_TRUE(rig.passes(kOut, udp_packet(kClient, kFront)));
  EXPECT_NE(rig.work.stamp, 0);
}

TEST_P(Forwarding, HairpinsPings) {
  auto ping = [](Ipv4 from, Ipv4 to) { return icmp_packet(from, to, icmp::kEcho, 20000); };
  auto pong = [](Ipv4 from, Ipv4 to) { return icmp_packet(from, to, icmp::kEchoReply, 20000); };
  turns(rig, kOut, ping(kClient.host, kPublic), kOut, ping(kPublic, kPublic));
  turns(rig, kIn, pong(kPublic, kPublic), kIn, pong(kPublic, kClient.host));
  rig.forward({"icmp 198.18.1.200"});
  turns(rig, kOut, ping(kClient.host, kPublic), kIn, ping(kPublic, kBack.host));
  turns(rig, kOut, pong(kBack.host, kPublic), kIn, pong(kPublic, kClient.host));
  turns(rig, kOut, error_packet(kRouter, ping(kPublic, kBack.host)), kIn,
        error_packet(kPublic, ping(kClient.host, kPublic)));
  turns(rig, kIn, ping(kServer.host, kPublic), kIn, ping(kServer.host, kBack.host));
  turns(rig, kOut, pong(kBack.host, kServer.host), kOut, pong(kPublic, kServer.host));
}

TEST(Hairpin, JoinsTwoMappingsOrLeavesItToTheOtherShard) {
  NatRig::Setup setup;
  setup.behaviour.sharding = Sharding(2);
  NatRig rig(setup);
  End from = host_number(0);
  std::array<int, 2> ways{};
  for (uint16_t port = 20000; port < 20020; port++) {
    End to = host_number(port == from.port ? 0 : 1, port);
    End theirs = seen_as(rig, to);
    bool here = shard_of_port(Be16::of(port), 2) == shard_of_port(Be16::of(from.port), 2);
    Forwarding::turns(rig, kOut, udp_packet(from, theirs), here ? kIn : kOut,
                      udp_packet({kPublic, from.port}, here ? to : theirs));
    ways[here ? 1 : 0]++;
  }
  EXPECT_GT(std::ranges::min(ways), 0);
}

TEST(Hairpin, PassesThroughTheFilter) {
  NatRig::Setup setup;
  setup.behaviour.filtering = Filtering::kAddressAndPort;
  NatRig rig(setup);
  End one = host_number(0, 20000);
  End other = host_number(1, 20001);
  for (End each : {one, other}) ASSERT_TRUE(rig.passes(kOut, tcp_packet(each, kServer, kSyn)));
  EXPECT_EQ(rig.send(kOut, tcp_packet(one, {kPublic, 20001}, kSyn)), Drop::kFiltered);
  Forwarding::turns(rig, kOut, tcp_packet(other, {kPublic, 20000}, kSyn), kIn,
                    tcp_packet({kPublic, 20001}, one, kSyn));
}

TEST(Forwards, RefusesWhatCannotWork) {
  nat::Pool<Ipv4> pool;
  ASSERT_EQ(pool.add("198.18.2.254"), "");
  Sharding sharding(2);
  ASSERT_EQ(sharding.add_services("80 8080"), "");
  nat::Forwards<FlowKey> forwards;
  ASSERT_EQ(forwards.add("tcp 80 198.18.1.1:8080", pool, sharding), "");
  ASSERT_EQ(forwards.add("tcp\t100-200  198.18.1.1", pool, sharding), "");
  const std::pair<const char*, const char*> faults[] = {
      {"", "expected"},
      {"sctp 1 198.18.1.1", "expected"},
      {"tcp 198.18.1.1:80", "expected"},
      {"tcp 0 198.18.1.1", "expected"},
      {"icmp 80 198.18.1.1", "expected"},
      {"tcp 1 198.18.1.1:", "expected"},
      {"tcp 1 2", "two routable addresses"},
      {"tcp 1 198.18.2.254", "is a public address"},
      {"tcp 1-3 198.18.1.1:1-2", "as many"},
      {"tcp 90-100 198.18.1.2", "overlaps"},
      {"tcp 150 198.18.1.2", "overlaps"},
      {"udp 80 198.18.1.1:81", "ports 80 and 81 must both be among the node's SERVICE_PORTS"}};
  for (auto [text, fault] : faults)
    EXPECT_NE(forwards.add(text, pool, sharding).find(fault), std::string::npos) << text;
}

}  // namespace
}  // namespace flowkeel::test
