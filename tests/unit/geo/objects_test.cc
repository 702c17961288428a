#include "tests/support/geo_rig.hh"
#include "tests/support/random.hh"

namespace flowkeel::test {
namespace {

using Group = GeoRig<AllObjects>;
const auto kLoseAll = [](Buffer&, bool) { return false; };
const auto kLoseNone = [](Buffer&, bool) { return true; };

TEST(Convergent, TheWinnerDecidesOnlyBetweenConcurrentWrites) {
  Group rig;
  rig[0].map.set(1, 7);
  rig[1].map.set(1, 5);
  rig[0].latest.set(-3);
  rig[1].latest.set(2);
  rig.run(50);
  for (auto& site : rig.sites) EXPECT_EQ(std::pair(*site.map.find(1), site.latest.get()), std::pair(5U, 2));
  rig[0].map.set(1, 9);
  rig[0].latest.set(-3);
  rig.run(50);
  for (auto& site : rig.sites) EXPECT_EQ(std::pair(*site.map.find(1), site.latest.get()), std::pair(9U, -3));
}

TEST(Convergent, ADeletionBeatsAConcurrentWriteAndIsThenForgotten) {
  Group rig;
  rig[0].map.set(1, 7);
  rig.run(50);
  rig.carries = kLoseAll;
  rig[0].map.erase(1);
  for (uint32_t value = 0; value < 5; value++) rig[1].map.set(1, value);
  rig.run(5000, 10);
  EXPECT_EQ(rig[0].map.tombstones(), 1U);
  rig.carries = kLoseNone;
  rig.run(2000);
  for (auto& site : rig.sites) EXPECT_EQ(site.map.size() + site.map.tombstones(), 0U);
  rig[1].map.set(1, 8);
  rig.run(50);
  EXPECT_EQ(*rig[0].map.find(1), 8U);
}

TEST(Convergent, AnEntryEndsEverywhereWhenItsLifetimeDoes) {
  Group rig;
  rig[0].set.insert(1, 1000);
  rig.run(600);
  rig.join();
  rig.run(300);
  for (auto& site : rig.sites) EXPECT_TRUE(site.set.contains(1));
  rig.run(120);
  for (auto& site : rig.sites) EXPECT_FALSE(site.set.contains(1));
}

TEST(Convergent, CountsAreExactAndArriveTogetherUnderLossAndDuplication) {
  for (uint64_t seed = 1; seed <= 10; seed++) {
    Random random(seed);
    Group rig(3);
    rig.carries = [&](Buffer&, bool) {
      rig.delay = random.below(30);
      return random.below(4) != 0;
    };
    std::array<int64_t, 20> counts{};
    for (int turn = 0; turn < 500; turn++) {
      auto& site = rig[random.below(3)];
      const uint32_t key = random.below(counts.size());
      site.sketch.add(key);
      site.filter.add(key);
      site.counter.add();
      site.map.set(turn, 0);
      counts[key]++;
      rig.run(1);
      for (auto& each : rig.sites) ASSERT_EQ(each.counter.get(), each.map.size()) << seed;
    }
    rig[1].filter.remove(uint32_t{0});
    rig.run(3000, 5);
    for (auto& site : rig.sites) {
      EXPECT_EQ(site.counter.get(), 500);
      for (uint32_t key = 0; key < counts.size(); key++) {
        EXPECT_EQ(site.sketch.estimate(key), counts[key]);
        EXPECT_EQ(site.filter.estimate(key), counts[key] - (key == 0 ? 1 : 0));
      }
      EXPECT_FALSE(site.filter.may_contain(uint32_t{99}));
    }
  }
}

TEST(Convergent, PeriodsBeginTogetherOnALateComer) {
  Group rig(1);
  rig.run(10'200, 100);
  rig.join();
  rig.run(200);
  auto count = [&](size_t number) {
    rig[number].sketch.restart_every(1000);
    return rig[number].sketch.add(1);
  };
  count(0);
  rig.run(50);
  EXPECT_EQ(count(1), 2);
  rig.run(1000);
  EXPECT_EQ(count(1), 1);
}

TEST(Sharing, ChangesAreGatheredForLongerAsTheRoundTripGrows) {
  Group rig;
  std::vector<Millis> delays;
  std::vector<uint64_t> bytes;
  for (const Millis one_way : {0, 10, 40}) {
    rig.delay = one_way;
    const uint64_t before = rig[0].instance.counters.logged;
    for (int turn = 0; turn < 1000; turn++) {
      rig[0].counter.add();
      rig.run(1);
    }
    delays.push_back(rig[0].instance.delay());
    bytes.push_back(rig[0].instance.counters.logged - before);
  }
  EXPECT_TRUE(delays[0] < 4 && delays[1] > 10 && delays[2] > 50) << testing::PrintToString(delays);
  EXPECT_LT(10 * bytes[2], bytes[0]);
}

TEST(Sharing, MulticastSendsEachByteOnce) {
  for (const bool multicast : {false, true}) {
    Group rig(4, {.address = {}, .multicast = multicast});
    for (uint32_t key = 0; key < 10'000; key++) rig[0].map.set(key, key);
    const geo::Instance::Counters before = rig[0].instance.counters;
    rig.run(50);
    const geo::Instance::Counters& after = rig[0].instance.counters;
    const double sent = after.unicast + after.multicast - before.unicast - before.multicast;
    EXPECT_NEAR(sent / after.logged, multicast ? 1.1 : 3.2, 0.15);
    EXPECT_EQ(rig[3].map.size(), 10'000U);
  }
}

TEST(Sharing, AStragglerGetsTcpAndThenReturnsToDatagrams) {
  Group rig;
  rig.carries = [](Buffer& message, bool on_tcp) { return on_tcp || message.size() < 600; };
  for (uint32_t key = 0; key < 1000; key++) rig[0].map.set(key, key);
  rig.run(1000);
  EXPECT_EQ(rig[1].map.size(), 1000U);
  rig.carries = kLoseNone;
  const uint64_t streamed = rig[0].instance.counters.streamed;
  EXPECT_GT(streamed, 20'000U);
  rig[0].map.set(1000, 0);
  rig.run(20);
  EXPECT_EQ(std::pair(rig[1].map.size(), rig[0].instance.counters.streamed), std::pair(1001U, streamed));
}

TEST(Sharing, LogsStayBoundedInAPartitionAndASnapshotMendsIt) {
  constexpr size_t kLimit = 64 << 10;
  Group rig(2, {.address = {}, .log_limit = kLimit});
  rig.carries = kLoseAll;
  for (uint32_t key = 0; key < 10'000; key++) {
    rig[key % 2].map.set(key, key);
    if (key % 50 == 0) rig.run(10);
    ASSERT_LE(rig[0].instance.log_bytes(), kLimit);
  }
  rig.carries = kLoseNone;
  rig.run(2000);
  for (auto& site : rig.sites)
    EXPECT_EQ(std::pair(site.map.size(), site.instance.log_bytes()), std::pair(10'000U, 0UL));
}

TEST(Sharing, ALogGivesOnlyWhatItHas) {
  geo::Log log;
  log.prune(100);
  log.put(100, Buffer{1, 2, 3});
  EXPECT_EQ(log.read(101, 9).size(), 2U);
  for (const geo::Position beyond : {99, 103, 16'384}) EXPECT_TRUE(log.read(beyond, 9).empty());
}

TEST(Sharing, ForgedAndReplayedMessagesChangeNothing) {
  Group rig;
  std::vector<Buffer> overheard;
  rig.carries = [&](Buffer& message, bool) { return !overheard.emplace_back(message).empty(); };
  rig[0].set.insert(1);
  rig[0].counter.add(5);
  rig.run(50);
  rig[0].set.erase(1);
  rig.run(1500);
  rig.carries = kLoseNone;
  for (Buffer& message : overheard) {
    rig[1].instance.receive(message);
    message[message.size() / 2] ^= 1;
    rig[1].instance.receive(message);
  }
  rig.run(50);
  EXPECT_EQ(rig[1].instance.counters.bad_tag, overheard.size());
  EXPECT_EQ(std::pair(rig[1].set.size(), rig[1].counter.get()), std::pair(0U, 5L));
}

}  // namespace
}  // namespace flowkeel::test
