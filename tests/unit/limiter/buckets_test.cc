#include "tests/support/packets6.hh"
#include "tests/support/rig.hh"

#include <flowkeel/limiter/limiter.hh>

#include <random>

namespace flowkeel::test {
namespace {

using limiter::Limit;
using limiter::Limiter;
using Per = Limiter::Per;

const Buffer kDatagram = udp_packet(kClient, kServer);

struct LimiterRig : Rig {
  LimiterRig(const char* rate, const char* burst, Per per = Per::kTotal, uint32_t capacity = 64) {
    EXPECT_TRUE(core.buckets.allocate(capacity, 1) && core.common.allocate(Limiter::kCommonBuckets, 1));
    head.add("buckets", core.buckets);
    head.add("common", core.common);
    core.per = per;
    set(rate, burst);
  }
  void set(const char* rate, const char* burst) {
    EXPECT_EQ(limit.read_rate(rate), "");
    EXPECT_EQ(limit.read_burst(burst), "");
  }
  void process(Direction direction, std::span<Work> batch) override {
    core.set_limit(limit);
    core.process(direction, batch);
  }
  // How many copies pass at once, of at most 1,000.
  int flood(const Buffer& packet = kDatagram, Direction direction = kOut) {
    int passed = 0;
    while (passed < 1000 && passes(direction, packet)) passed++;
    EXPECT_EQ(work.drop, passed < 1000 ? Drop::kRateLimit : Drop::kNone);
    return passed;
  }

  Limit limit;
  Limiter core;
};

TEST(Limiter, PassesExactlyTheBurstAndTheRate) {
  struct Case {
    const char *rate, *burst;
    size_t bytes;
    Millis step, time;
    int expected;
  };
  for (const Case& c : {Case{"7 packets/s", "3 packets", 100, 1, 10'000, 3 + 70},
                        Case{"1 packets/h", "2 packets", 100, 60'001, 60'001 * 600, 2 + 10},
                        Case{"333333 packets/s", "400 packets", 100, 1, 30, 400 + 9999},
                        Case{"1.5 kbit/s", "1 kB", 100, 7, 70'000, 10 + 131},
                        Case{"100 Gbit/s", "13 MB", 65'000, 1, 2, 200 + 384}}) {
    LimiterRig rig(c.rate, c.burst);
    rig.head.set_time(-c.time / 2);  // the clock wraps meanwhile
    Buffer packet = udp_packet(kClient, kServer, Buffer(c.bytes - 28));
    int passed = rig.flood(packet);
    for (Millis time = 0; time < c.time; time += c.step) {
      rig.wait(c.step);
      passed += rig.flood(packet);
    }
    EXPECT_EQ(passed, c.expected) << c.rate;
  }
}

TEST(Limiter, IdleTimeEarnsOneBurstAtMost) {
  LimiterRig rig("1000 Gbit/s", "125 GB");
  EXPECT_EQ(rig.limit.repaid(rig.limit.burst, 0, kLongestTimeout), 0U);
  rig.set("1 packets/s", "30 packets");
  EXPECT_EQ(rig.flood(), 30);
  rig.wait(20'000);
  rig.head.expire();
  EXPECT_EQ(rig.flood(), 20);
  rig.wait(kLongestTimeout);
  EXPECT_EQ(rig.flood(), 30);
}

TEST(Limiter, APacketLargerThanTheBurstPassesAndIsRepaid) {
  LimiterRig rig("100 bytes/s", "100 bytes");
  Buffer large = udp_packet(kClient, kServer, Buffer(2972));
  EXPECT_EQ(rig.flood(large), 1);
  rig.wait(29'999);
  EXPECT_EQ(rig.flood(large), 0);
  rig.wait(1);
  EXPECT_EQ(rig.flood(large), 1);
}

TEST(Limiter, EachKeyHasItsOwnBucket) {
  End neighbour{address("198.18.1.2"), 1};
  End6 client{address6("fd00:1::1"), 1};
  End6 server{address6("fd00:2::1"), 1};
  std::vector<Buffer> packets{kDatagram,
                              tcp_packet(kClient, kServer, kAck),
                              udp_packet(kClient, kStranger),
                              udp_packet(neighbour, kServer),
                              udp_packet(client, server),
                              udp_packet({address6("fd00:1::2"), 1}, server)};
  auto fresh = [&](Per per, uint8_t prefix = 32, uint8_t prefix6 = 128) {
    LimiterRig rig("1 packets/s", "1 packets", per);
    rig.limit.prefix = prefix;
    rig.limit.prefix6 = prefix6;
    std::string passed;
    for (const Buffer& packet : packets) passed += std::to_string(rig.flood(packet));
    return passed;
  };
  EXPECT_EQ(fresh(Per::kTotal), "100000");
  EXPECT_EQ(fresh(Per::kInside), "100111");
  EXPECT_EQ(fresh(Per::kInside, 24, 64), "100010");
  EXPECT_EQ(fresh(Per::kInside, 0, 0), "100010");
  EXPECT_EQ(fresh(Per::kOutside), "101010");
  EXPECT_EQ(fresh(Per::kFlow), "111111");
}

TEST(Limiter, DirectionsAreSeparateSummedOrLeftAlone) {
  using Ways = Limit::Ways;
  for (Per per : {Per::kTotal, Per::kInside, Per::kOutside, Per::kFlow}) {
    for (auto [ways, out, in] : {std::tuple(Ways::kEach, 3, 3), std::tuple(Ways::kBoth, 3, 0),
                                 std::tuple(Ways::kOutbound, 3, 1000), std::tuple(Ways::kInbound, 1000, 3)}) {
      LimiterRig rig("1 packets/s", "3 packets", per);
      rig.limit.ways = ways;
      EXPECT_EQ(rig.flood(), out);
      EXPECT_EQ(rig.flood(udp_packet(kServer, kClient), kIn), in);
    }
  }
}

TEST(Limiter, ConnectionsAreSyns) {
  LimiterRig rig("10 connections/min", "2 connections", Per::kInside);
  EXPECT_EQ(rig.flood(tcp_packet(kClient, kServer, kSyn)), 2);
  EXPECT_EQ(rig.flood(tcp_packet(kClient, kServer, kSyn | kAck)), 1000);
  EXPECT_EQ(rig.flood(), 1000);
  rig.wait(6000);
  EXPECT_EQ(rig.flood(tcp_packet(kClient, kStranger, kSyn)), 1);
}

TEST(Limiter, FragmentsAndDamagedPacketsAreChargedToTheirHost) {
  LimiterRig rig("1 packets/s", "2 packets", Per::kInside);
  Buffer damaged = tcp_packet(kClient, kServer, kAck);
  damaged[32] = 0;
  EXPECT_TRUE(rig.passes(kOut, with_fragment_field(kDatagram, 1)) && rig.passes(kOut, damaged));
  EXPECT_EQ(rig.flood(), 0);
  EXPECT_EQ(rig.send(kOut, {0x45}), Drop::kTruncated);
}

TEST(Limiter, KeysThatFindTheTableFullShareOneBucket) {
  LimiterRig rig("1 packets/s", "3 packets", Per::kFlow, 2);
  auto flow = [](uint16_t port) { return udp_packet({kClient.host, port}, kServer); };
  EXPECT_TRUE(rig.passes(kOut, flow(0)));
  int passed = 0;
  for (uint16_t port = 1; port < 50; port++) passed += rig.flood(flow(port));
  EXPECT_EQ(passed, 3 + 3);
  EXPECT_EQ(rig.core.overflowed, 48U + 3);
  EXPECT_EQ(rig.flood(flow(0)), 2);
}

TEST(Limiter, ANewLimitKeepsWhatWasUsed) {
  LimiterRig rig("100 packets/s", "500 packets");
  EXPECT_EQ(rig.flood(), 500);
  rig.set("1000 packets/s", "510 packets");
  EXPECT_EQ(rig.flood(), 10);
  rig.set("1 packets/s", "5 packets");
  EXPECT_EQ(rig.flood(), 0);
  rig.wait(2000);
  EXPECT_EQ(rig.flood(), 2);
}

TEST(Limiter, SteadyTrafficSeldomWritesAndNeverWaits) {
  for (bool shared : {false, true}) {
    LimiterRig rig("10000 packets/s", "800 packets");
    rig.core.shared = shared;
    rig.flood();
    int writes = 0;
    for (int ms = 0; ms < 1000; ms++) {
      writes += rig.write().size() > Partition::kRecordHeader;
      if (ms % 4 == 0) rig.commit();
      rig.wait(1);
      rig.head.begin_transaction();
      for (int i = 0; i < 12; i++) {
        rig.send(kOut, kDatagram);
        ASSERT_FALSE(shared ? rig.head.depended() : rig.work.stamp != 0 || rig.head.take_stamp() != 0) << ms;
      }
    }
    EXPECT_NEAR(writes, 100, 2);
  }
}

// The log is committed late and at random, and the head dies with whatever is then in flight.
TEST(Limiter, AFailoverForgivesAtMostAQuarterOfTheBurst) {
  int most = 0;
  for (unsigned seed = 0; seed < 200; seed++) {
    std::mt19937 random(seed);
    LimiterRig old("1000 packets/s", "200 packets", Per::kInside);
    LimiterRig next("1000 packets/s", "200 packets", Per::kInside);
    LimiterRig ideal("1000 packets/s", "200 packets");  // sees only the packets that left
    old.core.shared = seed % 2 == 0;
    next.head.set_mode(Partition::Mode::kDormant);
    std::vector<Buffer> log;
    std::vector<Millis> held;
    auto leave = [&](Millis time) {
      ideal.head.set_time(std::max(time, ideal.head.now()));
      ASSERT_TRUE(ideal.passes(kOut, kDatagram));
    };
    for (unsigned steps = random() % 600; steps > 0; steps--) {
      old.wait(random() % 8 == 0 ? random() % 8 : 0);
      old.head.begin_transaction();
      if (old.passes(kOut, kDatagram)) {
        bool waits = old.core.shared ? old.head.depended() : old.work.stamp != 0;
        waits || !held.empty() ? held.push_back(old.head.now()) : leave(old.head.now());
      }
      log.push_back(old.write());
      if (random() % 80 != 0) continue;
      old.commit();
      for (const Buffer& record : std::exchange(log, {})) ASSERT_TRUE(next.head.apply_record(record));
      std::ranges::for_each(std::exchange(held, {}), leave);
    }
    next.head.set_mode(Partition::Mode::kLogged);
    next.head.set_time(old.head.now());
    ideal.head.set_time(old.head.now());
    most = std::max(most, next.flood() - ideal.flood());
  }
  EXPECT_LE(most, 50);
  EXPECT_GT(most, 25) << "some runs should have lost writes";
}

}  // namespace
}  // namespace flowkeel::test
