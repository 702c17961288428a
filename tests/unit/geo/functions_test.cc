#include "tests/support/geo_rig.hh"
#include "tests/support/packets6.hh"

#include <flowkeel/chain/spread.hh>
#include <flowkeel/guard/guard.hh>
#include <flowkeel/limiter/limiter.hh>
#include <flowkeel/nat/shared.hh>
#include <flowkeel/net/mapped.hh>

#include <numeric>
#include <set>

namespace flowkeel::test {
namespace {

// The packet as it leaves; empty if it is dropped.
Buffer through(auto process, Buffer packet) {
  Work work{};
  work.ip = packet.data();
  work.size = packet.size();
  process(std::span(&work, 1));
  return work.drop == Drop::kNone ? packet : Buffer();
}

struct SharedNat {
  static nat::Pool<Ipv4> pool() {
    nat::Pool<Ipv4> made;
    made.add("198.18.2.254");
    return made;
  }
  void share(auto declare) {
    translator.declare([&](const std::string&, Object& object) { declare(object); });
    EXPECT_TRUE(translator.allocate(4096) && shared.allocate());
    declare(shared);
  }
  Buffer cross(unsigned side, const Buffer& packet) {
    return through([&](std::span<Work> batch) { translator.process(side, batch); }, packet);
  }

  nat::Translator<FlowKey> translator{{}, pool()};
  nat::SharedMappings<FlowKey> shared{translator};
};

TEST(SharedNat, AFlowThatBothInstancesOpenedEndsWithOnePort) {
  GeoRig<SharedNat> rig;
  auto port_at = [&](size_t number) {
    return source_of(rig[number].cross(0, udp_packet(kClient, kServer))).port;
  };
  EXPECT_NE(port_at(0), port_at(1));
  rig.run(50);
  EXPECT_EQ(port_at(0), port_at(1));
  for (auto& site : rig.sites) EXPECT_EQ(site.translator.mappings.size(), 1U);
}

TEST(SharedNat, AFlowLivesEverywhereWhileAnyInstanceSeesIt) {
  GeoRig<SharedNat> rig;
  const End seen = source_of(rig[0].cross(0, udp_packet(kClient, kServer)));
  for (int turn = 0; turn < 4; turn++) {
    rig.run(kTimeouts.udp * 9 / 10, 100);
    ASSERT_EQ(rig[1].cross(1, udp_packet(kServer, seen)), udp_packet(kServer, kClient));
    ASSERT_EQ(rig[0].translator.mappings.size(), 1U);
  }
  rig.run(kTimeouts.udp * 3 / 2, 100);
  for (auto& site : rig.sites) EXPECT_EQ(site.translator.mappings.size() + site.shared.tombstones(), 0U);
}

TEST(SharedNat, ANewcomerHandsOutNoPortThatItsBlocksHadGiven) {
  GeoRig<SharedNat> rig(1);
  std::set<uint16_t> ports;
  for (uint16_t port = 2000; port < 3000; port++)
    ports.insert(source_of(rig[0].cross(0, udp_packet({kClient.host, port}, kServer))).port);
  EXPECT_TRUE(rig.join().cross(0, udp_packet(kStranger, kServer)).empty());
  rig.run(300);
  for (uint16_t port = 2000; port < 3000; port++)
    ports.insert(source_of(rig[port % 2].cross(0, udp_packet({kStranger.host, port}, kServer))).port);
  EXPECT_EQ(ports.size(), 2000U);
}

struct SharedLimiter {
  void share(auto declare) {
    limiter::Limit limit;
    limit.read_rate("1000 packets/s");
    limiter.set_limit(limit);
    EXPECT_TRUE(limiter.common.allocate(limiter::Limiter::kCommonBuckets) && limiter.share().allocate(64));
    declare(limiter.common);
    declare(*limiter.ledger);
  }

  limiter::Limiter limiter;
};

TEST(SharedLimiter, OneLimitHoldsForAnyDivisionOfTheLoad) {
  // Each site's packets in 10 ms.
  for (const auto& offered :
       std::vector<std::vector<int>>{{100, 100}, {8, 8}, {100, 0}, {100, 2, 2}, {50, 50, 50, 50}, {4, 4}}) {
    GeoRig<SharedLimiter> rig(offered.size());
    rig.delay = 50;
    int passed = 0;
    for (int turn = 0; turn < 1200; turn++) {
      for (size_t site = 0; site < offered.size(); site++) {
        auto process = [&](std::span<Work> batch) { rig[site].limiter.process(kOut, batch); };
        for (int i = 0; i < offered[site]; i++)
          passed += !through(process, udp_packet(kClient, kServer)).empty() && turn >= 200 ? 1 : 0;
      }
      rig.run(10, 2);
    }
    const int due = std::min(1000 * std::reduce(offered.begin(), offered.end()), 10'000);
    EXPECT_NEAR(passed, due, due * 0.05) << testing::PrintToString(offered);
  }
}

struct SharedGuard {
  void share(auto declare) {
    guard.settings = {
        .scan_targets = 10, .scan_period = 5000, .block = 8000, .flood_packets = 1000, .exempt = {}};
    guard.settings.exempt.push_back({mapped(kStranger.host), 128});
    EXPECT_TRUE(guard.allocate(256));
    guard.declare([&](const char*, Object& object) { declare(object); },
                  [&](const char*, Convergent& object) { declare(object); });
  }
  bool passes(const Buffer& packet) {
    return !through([&](std::span<Work> batch) { guard.process(kIn, batch); }, packet).empty();
  }

  guard::Guard guard;
};

TEST(SharedGuard, ATargetCountsOnceWhereverItIsTried) {
  GeoRig<SharedGuard> rig;
  auto probe = [&](size_t site, End from, uint16_t port) {
    return rig[site].passes(tcp_packet(from, {kPublic, port}, kSyn));
  };
  for (uint16_t port = 1; port <= 10; port++) EXPECT_TRUE(probe(0, kServer, port) && probe(1, kServer, port));
  for (uint16_t port = 2000; port < 2100; port++)
    EXPECT_TRUE(probe(0, kStranger, port) && rig[0].passes(udp_packet(kServer, {kPublic, port})));
  rig.run(100);
  EXPECT_TRUE(probe(0, kServer, 1));
  EXPECT_FALSE(probe(0, kServer, 11));
  rig.run(100);
  EXPECT_FALSE(rig[1].passes(tcp_packet(kServer, {kPublic, 1}, kAck)));
  rig.run(8100, 10);
  EXPECT_TRUE(probe(0, kServer, 12) && probe(1, kServer, 13));
}

TEST(SharedGuard, AFloodIsCutOffAtTheSumAndOnlyForItsService) {
  GeoRig<SharedGuard> rig;
  rig.run(1000 - rig.now);
  int passed = 0;
  for (int turn = 0; turn < 1900; turn++) {
    for (auto& site : rig.sites) passed += site.passes(udp_packet(kServer, {kPublic, 5000})) ? 1 : 0;
    rig.run(1);
  }
  EXPECT_NEAR(passed, 2000, 20);
  EXPECT_TRUE(rig[0].passes(udp_packet(kServer, {kPublic, 5001})));
}

TEST(Spread, OnlyANewcomersFlowsMoveAndRepliesFollow) {
  std::vector<chain::Layout::Group> groups(3);
  for (size_t i = 0; i < groups.size(); i++) groups[i].function = "fw@" + std::to_string(i);
  groups[0].weight = 2;
  const chain::Spread two{std::span(groups).first(2)};
  const chain::Spread three(groups);
  std::array<int, 3> counts{};
  for (uint16_t port = 1; port <= 4000; port++) {
    const Buffer packet = udp_packet({kClient.host, port}, kServer);
    const size_t chosen = three.choose(packet, kOut);
    counts[chosen]++;
    EXPECT_TRUE(chosen == 2 || chosen == two.choose(packet, kOut));
    EXPECT_EQ(chosen, three.choose(udp_packet(kServer, {kClient.host, port}), kIn));
  }
  EXPECT_NEAR(counts[0], 2000, 200);
  EXPECT_NEAR(counts[2], 1000, 200);
}

}  // namespace
}  // namespace flowkeel::test
