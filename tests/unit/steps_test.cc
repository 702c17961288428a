// Entries that are logged by their steps.
#include "tests/support/monitor_rig.hh"
#include "tests/support/random.hh"

namespace flowkeel::test {
namespace {

// The order of its steps matters, and so does taking each just once.
struct Walker {
  struct Step {
    uint8_t length = 0;
    void describe(auto& field) { field("length", length); }
  };

  uint32_t id = 0;
  uint64_t path = 0;

  uint32_t key(unsigned) const { return id; }
  void take(const Step& step) { path = path * 257 + step.length + 1; }
  void describe(auto& field) {
    field("id", id);
    field("path", path);
  }
};

struct Steps : testing::Test, Mirror {
  Steps() {
    EXPECT_TRUE(walkers.allocate(64, 1) && copied.allocate(64, 2));
    head.add("walkers", walkers);
    replica.add("walkers", copied);
  }

  void transact(Random& random) {
    head.set_time(head.now() + random.below(40));
    for (unsigned left = random.below(20); left > 0; left--) {
      const Walker walker{random.below(48), random.word()};
      const unsigned action = random.below(10);
      if (auto entry = walkers.look_up(walker.id); !entry) {
        walkers.insert(walker, 500);
      } else if (action == 0) {
        walkers.erase(entry);
      } else if (action == 1) {
        walkers.update(entry, walker, 500);
      } else {
        walkers.advance(entry, {static_cast<uint8_t>(walker.path)});
      }
    }
  }

  Table<Walker> walkers;
  Table<Walker> copied;
};

TEST_F(Steps, MixWithWholeWritesErasuresAndExpiry) {
  Random random(1);
  for (int i = 0; i < 3000; i++) {
    transact(random);
    ASSERT_TRUE(replicate());
    ASSERT_EQ(replica.hash(), head.hash()) << i;
  }
}

TEST_F(Steps, ALearnerSkipsThoseOfEntriesThatItLacks) {
  Random random(2);
  for (int round = 0; round < 50; round++) {
    for (int i = 0; i < 20; i++) transact(random);
    write();
    replica.clear();
    Partition::CopyCursor cursor;
    for (bool done = false; !done;) {
      transact(random);
      done = head.copy(cursor, 40);
      transact(random);
      ASSERT_TRUE(replicate());
    }
    ASSERT_EQ(replica.hash(), head.hash()) << round;
  }
}

TEST_F(Steps, HoldTheirPacketAndLaterReadersUntilCommitted) {
  auto entry = walkers.insert({7}, 500);
  ASSERT_TRUE(replicate());
  walkers.advance(entry, {1});
  EXPECT_NE(head.take_stamp(), 0);
  write();
  walkers.find(7);
  EXPECT_NE(head.take_stamp(), 0);
  commit();
  walkers.find(7);
  EXPECT_EQ(head.take_stamp(), 0);
}

TEST(MonitorLog, TakesTenBytesAPacketAndFollowsAnyClock) {
  MonitorRig rig;
  FlowMeter copy;
  ASSERT_TRUE(copy.flows.allocate(1024, 2));
  rig.replica.add("flows", copy.flows);
  rig.replica.add("packets", copy.packets);
  rig.replica.add("bytes", copy.bytes);
  uint64_t now = 1'000'000'000;
  rig.meter.wall_clock = [&] { return now; };
  const auto logged_for = [&](int packets) {
    for (int i = 0; i < packets; i++) rig.send(kOut, udp_packet(kClient, kServer));
    rig.changed_bytes = 0;
    EXPECT_TRUE(rig.replicate());
    return rig.changed_bytes;
  };
  logged_for(1);
  EXPECT_EQ(logged_for(33) - logged_for(1), 32 * 10);

  Random random(3);
  for (int i = 0; i < 2000; i++) {
    now += std::array<int64_t, 6>{0, 1, 65'535, 65'536, -1, -100'000}[random.below(6)];
    const uint8_t flags = std::array{kSyn, kAck, kAck, kFinAck, kRst}[random.below(5)];
    random.below(2) == 0 ? rig.send(kOut, tcp_packet(kClient, kServer, flags))
                         : rig.send(kIn, tcp_packet(kServer, kClient, flags));
    ASSERT_TRUE(rig.replicate());
    ASSERT_EQ(rig.replica.hash(), rig.head.hash()) << i;
  }
}

}  // namespace
}  // namespace flowkeel::test
