#include "tests/support/balancer_rig.hh"
#include "tests/support/random.hh"

namespace flowkeel::test {
namespace {

TEST(Balancer, TranslatesBothWaysAndSpreadsByWeight) {
  BalancerRig rig("198.18.1.10:8080 weight 3,198.18.1.11");
  int to_a = 0;
  for (uint16_t port = 1000; port < 2000; port++) {
    End backend = rig.datagram(port);
    ASSERT_EQ(rig.out, udp_packet(visitor(port), backend == kA ? kA : kB));
    to_a += backend == kA;
    ASSERT_TRUE(rig.passes(kOut, udp_packet(backend, visitor(port))));
    ASSERT_EQ(rig.out, udp_packet(kVip, visitor(port)));
  }
  EXPECT_NEAR(to_a, 750, 50);
  EXPECT_TRUE(rig.shows("u 198.18.1.10:8080 3 up " + std::to_string(to_a) + " -\n"));
}

TEST(Balancer, TranslatesIpv6WithItsExtensionHeadersAndErrors) {
  End6 client{address6("fd00:2::1"), 5000};
  End6 vip{address6("fd00:2::fe"), 80};
  End6 backend{address6("fd00:1::a"), 8080};
  BalancerRig rig;
  rig.load("[fd00:1::a]:8080", "", "[fd00:2::fe]:80");
  ASSERT_TRUE(rig.passes(kIn, with_extension(tcp_packet(client, vip, kSyn), ip6::kDestinationOptions)));
  EXPECT_EQ(rig.out, with_extension(tcp_packet(client, backend, kSyn), ip6::kDestinationOptions));
  ASSERT_TRUE(rig.passes(kOut, tcp_packet(backend, client, kSyn | kAck)));
  EXPECT_EQ(rig.out, tcp_packet(vip, client, kSyn | kAck));
  ASSERT_TRUE(rig.passes(kIn, error_packet(address6("fd00:9::1"), tcp_packet(vip, client, kAck))));
  EXPECT_EQ(rig.out, error_packet(address6("fd00:9::1"), tcp_packet(backend, client, kAck)));
  EXPECT_TRUE(rig.shows("t [fd00:1::a]:8080 1 up 1 -\n"));
}

TEST(Balancer, TranslatesErrorsFromEitherSide) {
  BalancerRig rig("198.18.1.10:8080");
  rig.datagram(1);
  ASSERT_TRUE(rig.passes(kIn, error_packet(kRouter, udp_packet(kVip, visitor(1)))));
  EXPECT_EQ(rig.out, error_packet(kRouter, udp_packet(kA, visitor(1))));
  ASSERT_TRUE(rig.passes(kOut, error_packet(kA.host, udp_packet(visitor(1), kA))));
  EXPECT_EQ(rig.out, error_packet(kVip.host, udp_packet(visitor(1), kVip)));
  EXPECT_EQ(rig.send(kIn, error_packet(kRouter, udp_packet(kVip, visitor(2)))), Drop::kNoFlow);
}

TEST(Balancer, LeavesOtherTrafficAlone) {
  BalancerRig rig;
  Buffer damaged = tcp_packet(visitor(1), kA, kSyn);
  damaged[32] = 0;
  End6 mapped_vip{mapped(kVip.host), kVip.port};
  for (const Buffer& packet :
       {tcp_packet(visitor(1), {kPublic, 81}, kSyn), tcp_packet(visitor(1), kA, kAck),
        udp_packet(kA, visitor(61000)), icmp_packet(kServer.host, kPublic, icmp::kEcho, 80), damaged,
        udp_packet(mapped_vip, mapped_vip)}) {
    for (Direction direction : {kIn, kOut}) {
      EXPECT_TRUE(rig.passes(direction, packet));
      EXPECT_EQ(rig.out, packet);
    }
  }
  EXPECT_EQ(rig.core.connections.size() + rig.core.connections6.size(), 0U);
}

TEST(Balancer, RefusesWhatCannotOpenAConnection) {
  BalancerRig rig;
  Buffer damaged = tcp_packet(visitor(1), kVip, kSyn);
  damaged[32] = 0;
  EXPECT_EQ(rig.send(kIn, damaged), Drop::kMalformed);
  EXPECT_EQ(rig.send(kIn, {0x45, 0}), Drop::kTruncated);
  EXPECT_EQ(rig.send(kIn, tcp_packet(visitor(1), kVip, kAck)), Drop::kNoFlow);
  for (const char* backends : {"", "198.18.1.11 weight 0"}) {
    rig.load(backends);
    EXPECT_EQ(rig.send(kIn, tcp_packet(visitor(1), kVip, kSyn)), Drop::kNoBackend);
  }
}

TEST(Balancer, AFullTableEvictsNothing) {
  BalancerRig rig(kBoth, "", 8);
  End backend = rig.connect(1);
  int refused = 0;
  for (uint16_t port = 100; port < 200; port++)
    refused += rig.send(kIn, udp_packet(visitor(port), kVip)) == Drop::kTableFull;
  EXPECT_EQ(refused, 93);
  EXPECT_EQ(rig.segment(1, kAck), backend);
}

TEST(Balancer, ConnectionsStayThroughAChangeAndAFailoverAndOnlyTheFirstPacketsWait) {
  BalancerRig old("198.18.1.10:8080");
  old.segment(1, kSyn);
  EXPECT_NE(old.work.stamp, 0U);
  old.connect(1);
  old.datagram(1);
  BalancerRig rig("198.18.1.10:8080 weight 0,198.18.1.11");
  rig.succeed(old);
  EXPECT_EQ(rig.segment(1, kAck), kA);
  EXPECT_EQ(rig.datagram(1), kA);
  EXPECT_EQ(rig.work.stamp, 0U);
  EXPECT_EQ(rig.head.record_size(), Partition::kRecordHeader);
  EXPECT_EQ(rig.connect(2), kB);
}

TEST(Balancer, ADrainEndsWhenConnectionsCloseOrExpire) {
  BalancerRig rig("198.18.1.10:8080");
  rig.connect(1);
  rig.datagram(1);
  rig.load("198.18.1.10:8080 weight 0,198.18.1.11");
  EXPECT_TRUE(rig.shows("t 198.18.1.10:8080 0 draining 1") && rig.shows("u 198.18.1.10:8080 0 draining 1"));
  rig.segment(1, kFinAck);
  EXPECT_TRUE(rig.passes(kOut, tcp_packet(kA, visitor(1), kFinAck)));
  EXPECT_EQ(rig.segment(1, kAck), kA);
  EXPECT_TRUE(rig.shows("t 198.18.1.10:8080 0 drained 0"));
  EXPECT_EQ(rig.connect(1), kB) << "the client's port is used again";
  rig.wait(kTimeouts.udp + 1);
  rig.head.expire();
  EXPECT_EQ(rig.report(),
            "t 198.18.1.10:8080 0 drained 0 -\nt 198.18.1.11:80 1 up 1 -\n"
            "u 198.18.1.10:8080 0 drained 0 -\nu 198.18.1.11:80 1 up 0 -\n");
}

TEST(Balancer, RemovalMovesDatagramsAndUnansweredSynsButNoConnection) {
  BalancerRig rig("198.18.1.10:8080");
  rig.connect(1);
  rig.segment(2, kSyn);
  for (int i = 0; i < 2; i++) rig.datagram(3);
  rig.load("198.18.1.11");
  EXPECT_EQ(rig.segment(1, kAck), kA);
  EXPECT_EQ(rig.segment(1, kSyn), kA);
  EXPECT_EQ(rig.segment(2, kSyn), kB);
  EXPECT_EQ(rig.datagram(3), kB);
  EXPECT_EQ(rig.report(),
            "t 198.18.1.11:80 1 up 1 -\nu 198.18.1.11:80 1 up 1 -\nt 198.18.1.10:8080 0 removed 1 -\n");
  rig.load("198.18.1.11", "", "198.18.2.254:81");
  EXPECT_EQ(rig.segment(1, kAck), kA);
  EXPECT_EQ(rig.datagram(3), kVip);
  EXPECT_TRUE(rig.shows("tcp/198.18.2.254:80 198.18.1.10:8080 0 removed 1"));
}

TEST(Balancer, OnePortOfAClientNeverReachesABackendTwice) {
  balancer::Services services;
  for (const char* text : {"x udp 198.18.2.254:1", "y udp 198.18.2.254:2", "z udp 198.18.2.254:3"}) {
    ASSERT_EQ(services.add_service(text), "");
    for (const char* backend : {" 198.18.1.10:8080", " 198.18.1.11:80"})
      ASSERT_EQ(services.add_backend(text[0] + std::string(backend)), "");
  }
  BalancerRig rig;
  rig.load(services);
  for (uint16_t port = 1; port < 20; port++) {
    EXPECT_NE(rig.to(udp_packet(visitor(port), {kPublic, 1})),
              rig.to(udp_packet(visitor(port), {kPublic, 2})));
    EXPECT_EQ(rig.send(kIn, udp_packet(visitor(port), {kPublic, 3})), Drop::kNoPort);
  }
}

TEST(Balancer, AffinityKeepsAClientOnOneBackend) {
  BalancerRig rig;
  rig.load(kBoth, "", "198.18.2.254:80 affinity");
  int to_a = 0;
  for (uint32_t host = 0; host < 100; host++) {
    Ipv4 client = Ipv4::of(kRouter.value() + host);
    End backend = rig.to(tcp_packet({client, 1}, kVip, kSyn));
    for (uint16_t port = 2; port < 6; port++) EXPECT_EQ(rig.to(udp_packet({client, port}, kVip)), backend);
    to_a += backend == kA;
  }
  EXPECT_NEAR(to_a, 50, 15);
}

template <class Ends>
void expect_true_counts(BalancerRig& rig, const auto& table, Ends client, Ends vip, Ends backend) {
  Random random(40);
  size_t busiest = 0;
  for (int round = 0; round < 3000; round++) {
    client.port = 1 + random.below(12);
    bool inbound = random.below(2) == 0;
    auto [from, to] = inbound ? std::pair(client, vip) : std::pair(backend, client);
    uint8_t flags = std::array<uint8_t, 5>{kSyn, kSyn | kAck, kAck, kFinAck, kRst}[random.below(5)];
    Buffer packet = std::array{tcp_packet(from, to, flags), udp_packet(from, to),
                               error_packet(from.host, tcp_packet(to, from, flags))}[random.below(3)];
    if (is_ipv6(packet) && random.below(2) == 0) packet = with_extension(packet, ip6::kDestinationOptions);
    if (random.below(2) == 0) packet = random.mutated(packet);
    if (random.below(8) == 0) packet.resize(1 + random.below(packet.size()));
    rig.send(inbound ? kIn : kOut, packet);
    rig.wait(random.below(kTimeouts.udp / 20));
    rig.head.expire();

    size_t open = 0;
    size_t counted = 0;
    table.for_each([&](const auto& connection) { open += !connection.progress.closed(); });
    rig.core.ledger.for_each([&](const balancer::Account& account) { counted += account.connections; });
    ASSERT_EQ(counted, open) << "round " << round;
    busiest = std::max(busiest, open);
  }
  EXPECT_EQ(busiest, table.capacity());
}

// A count that drifts would let a drain end early, or never.
TEST(Balancer, CountsStayTrueUnderMutation) {
  BalancerRig four("198.18.1.10:8080", "", 8);
  expect_true_counts(four, four.core.connections, visitor(0), kVip, kA);
  BalancerRig six("", "", 8);
  six.load("[fd00:1::a]:8080", "", "[fd00:2::fe]:80");
  expect_true_counts(six, six.core.connections6, End6{address6("fd00:2::1"), 0},
                     End6{address6("fd00:2::fe"), 80}, End6{address6("fd00:1::a"), 8080});
}

}  // namespace
}  // namespace flowkeel::test
