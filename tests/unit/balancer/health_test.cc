#include "tests/support/balancer_rig.hh"

namespace flowkeel::test {
namespace {

using balancer::Prober;

const std::string kQuick = " interval 100ms timeout 50ms";

// What a host would answer to an IPv4 probe.
Buffer answer_to(const Buffer& probe, uint8_t flags = kSyn | kAck) {
  End from = destination_of(probe);
  End to = source_of(probe);
  if (probe[9] == ip::kUdp) return udp_packet(from, to);
  if (probe[9] == ip::kIcmp)
    return icmp_packet(from.host, to.host, icmp::kEchoReply, probe[24] << 8 | probe[25],
                       {&probe[28], &probe[32]});
  Buffer segment = with_ports(from, to, 20, {});
  store_be32(&segment[tcp::kAcknowledgment], load_be32(&probe[20 + tcp::kSequence]) + 1);
  segment[12] = 0x50;
  segment[13] = flags;
  return ip_packet(from.host, to.host, ip::kTcp, segment, 16);
}

// Lets time pass, in which only the backends in `alive` answer.
void run_checks(BalancerRig& rig, Millis time, const std::vector<End>& alive) {
  rig.has_sides = false;
  for (; time > 0; time -= Prober::kTick) {
    rig.wait(Prober::kTick);
    for (const Buffer& probe : rig.prober.tick(rig.head.now())) {
      ASSERT_TRUE(checksums_hold(probe));
      ASSERT_EQ(source_of(probe).host, kPublic);
      if (std::ranges::count(alive, destination_of(probe).host, &End::host) == 0) continue;
      rig.send(kOut, answer_to(probe));
      ASSERT_EQ(rig.core.replies.size(), 1U);
      ASSERT_EQ(rig.core.replies[0].second.empty(), probe[9] != ip::kTcp);
    }
    rig.head.expire();
  }
}

TEST(Health, ABackendFallsAndRisesWithEveryKindOfCheck) {
  for (const char* kind : {"tcp", "icmp", "udp send 00ff41"}) {
    BalancerRig rig(kBoth, kind + kQuick);
    run_checks(rig, 200, {kB});
    EXPECT_TRUE(rig.shows("t 198.18.1.10:8080 1 up 0 timeout")) << kind;
    run_checks(rig, 100, {kB});
    EXPECT_TRUE(rig.shows("t 198.18.1.10:8080 1 down 0 timeout") && rig.shows("t 198.18.1.11:80 1 up 0 ok"));
    for (uint16_t port = 1; port < 30; port++) EXPECT_EQ(rig.connect(port), kB);
    run_checks(rig, 100, {kA, kB});
    EXPECT_TRUE(rig.shows("t 198.18.1.10:8080 1 down 0 ok"));
    run_checks(rig, 100, {kA, kB});
    EXPECT_TRUE(rig.shows("t 198.18.1.10:8080 1 up 0 ok"));
  }
}

TEST(Health, OnlyFailuresInARowCount) {
  BalancerRig rig(kBoth, "tcp" + kQuick);
  for (int i = 0; i < 5; i++) {
    run_checks(rig, 200, {});
    EXPECT_FALSE(rig.shows("down"));
    run_checks(rig, 100, {kA, kB});
  }
}

TEST(Health, RefusalsAndErrorsFailAtOnceAndAWrongAnswerIsNone) {
  BalancerRig rig("198.18.1.10:8080", "tcp port 9 fall 1");
  std::vector<Buffer> probes = rig.prober.tick(0);
  ASSERT_EQ(probes.size(), 2U);
  for (const Buffer& probe : probes) {
    EXPECT_EQ(destination_of(probe).port, 9);
    EXPECT_EQ(source_of(probe).port % 4, 0) << "it must be of the first shard";
  }
  rig.send(kOut, tcp_packet({kA.host, 9}, source_of(probes[0]), kSyn | kAck));
  EXPECT_TRUE(rig.core.replies.empty());
  for (const Buffer& reply : {answer_to(probes[0], kRst | kAck), error_packet(kRouter, probes[1])}) {
    rig.send(kOut, reply);
    ASSERT_EQ(rig.core.replies.size(), 1U);
    EXPECT_TRUE(rig.core.replies[0].second.empty());
  }
  rig.head.expire();
  EXPECT_EQ(rig.report(), "t 198.18.1.10:8080 1 down 0 refused\nu 198.18.1.10:8080 1 down 0 unreachable\n");
}

TEST(Health, AFailureMovesDatagramsOnlyIfThereIsSomewhereToGo) {
  BalancerRig rig("198.18.1.10:8080", "icmp" + kQuick);
  rig.connect(1);
  rig.datagram(1);
  run_checks(rig, 300, {});
  EXPECT_EQ(rig.datagram(1), kA);
  EXPECT_EQ(rig.send(kIn, udp_packet(visitor(2), kVip)), Drop::kNoBackend);
  rig.load(kBoth, "icmp" + kQuick);
  EXPECT_EQ(rig.datagram(1), kB);
  EXPECT_EQ(rig.segment(1, kAck), kA);
  run_checks(rig, 200, {kA, kB});
  EXPECT_EQ(rig.datagram(1), kB);
}

TEST(Health, APromotedNodeKeepsEachVerdictUntilItKnowsBetter) {
  BalancerRig old(kBoth, "tcp" + kQuick);
  run_checks(old, 300, {kB});
  // This node was the head once, and then saw the opposite.
  BalancerRig rig(kBoth, "tcp" + kQuick);
  run_checks(rig, 300, {kA});
  rig.prober.forget();
  rig.head.clear();
  rig.succeed(old);
  run_checks(rig, 200, {});
  for (uint16_t port = 1; port < 30; port++) EXPECT_EQ(rig.connect(port), kB);
  run_checks(rig, 200, {kA, kB});
  EXPECT_FALSE(rig.shows("down"));
}

TEST(Health, AVerdictOutlastsAnyTimeoutButNotItsCheck) {
  BalancerRig rig(kBoth, "tcp" + kQuick);
  run_checks(rig, 300, {kB});
  for (int day = 0; day < 60; day++) {
    rig.wait(24 * 3600'000);
    rig.head.expire();
  }
  EXPECT_TRUE(rig.shows("down"));
  rig.load(kBoth);
  rig.head.expire();
  EXPECT_EQ(rig.core.ledger.size(), 0U);
}

TEST(Health, TheNodesOwnStallIsNoTimeout) {
  BalancerRig rig("198.18.1.10:8080", "tcp fall 1" + kQuick);
  std::vector<Buffer> probes = rig.prober.tick(0);
  EXPECT_TRUE(rig.prober.tick(5000).empty());
  for (const Buffer& probe : probes) rig.send(kOut, answer_to(probe));
  EXPECT_TRUE(rig.shows("t 198.18.1.10:8080 1 up 0 ok"));
}

TEST(Health, Ipv6ProbesHaveTheirChecksums) {
  for (const char* kind : {"tcp", "icmp", "udp send 41"}) {
    BalancerRig rig;
    rig.load("[fd00:1::a]", kind, "[fd00:2::fe]:80");
    Buffer probe = rig.prober.tick(0).at(0);
    EXPECT_EQ(plain_checksum(Bytes(probe).subspan(8), probe[6] + probe.size() - 40), 0U) << kind;
    EXPECT_EQ(load<Ipv6>(&probe[ip6::kDestination]), address6("fd00:1::a"));
  }
}

}  // namespace
}  // namespace flowkeel::test
