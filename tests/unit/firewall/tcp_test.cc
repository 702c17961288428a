// Strict TCP tracking.
#include "tests/support/conversation.hh"
#include "tests/support/random.hh"

namespace flowkeel::test {
namespace {

constexpr int64_t kFar = 1 << 29;

struct StrictTcp : testing::TestWithParam<bool> {
  FirewallRig rig;
  Conversation talk{rig, GetParam()};

  // Whether the connection outlasts the timeout of a closed one.
  bool lasts() {
    talk.rig->wait(2 * kTimeouts.tcp_closing);
    return talk.exchange();
  }
  void expect_far_segments_dropped() {
    for (Direction way : {kOut, kIn}) {
      for (Conversation::Skew skew : {Conversation::Skew{kFar, 0}, {-kFar, 0}, {0, kFar}, {0, -kFar}}) {
        EXPECT_EQ(talk.forge(way, kAck, skew, 10), Drop::kOutOfWindow);
      }
      EXPECT_EQ(talk.forge(way, kRst, {kFar}), Drop::kOutOfWindow);
      EXPECT_EQ(talk.forge(way, kFinAck, {kFar}), Drop::kOutOfWindow);
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, StrictTcp, testing::Bool(),
                         [](const auto& info) { return info.param ? "ipv6" : "ipv4"; });

TEST_P(StrictTcp, DropsWhatLiesOutsideTheWindows) {
  ASSERT_TRUE(talk.open() && talk.exchange());
  expect_far_segments_dropped();
  EXPECT_EQ(talk.forge(kIn, kAck, {0, 1}), Drop::kOutOfWindow);  // acknowledges what was never sent
  EXPECT_EQ(talk.forge(kOut, kAck, {128'002}, 1), Drop::kOutOfWindow);
  EXPECT_EQ(talk.forge(kOut, kAck, {127'999}, 1), Drop::kNone);
  EXPECT_EQ(talk.forge(kOut, kAck, {-1}, 1), Drop::kNone);  // a keep-alive
  EXPECT_TRUE(lasts());
}

TEST_P(StrictTcp, ScalesWindowsOnlyIfBothEndsOfferTo) {
  talk.scales[1] = -1;
  ASSERT_TRUE(talk.open() && talk.exchange());
  EXPECT_EQ(talk.forge(kIn, kAck, {1002}, 1), Drop::kOutOfWindow);
  EXPECT_EQ(talk.forge(kIn, kAck, {999}, 1), Drop::kNone);
}

TEST_P(StrictTcp, DropsFlagsThatNoTcpSends) {
  ASSERT_TRUE(talk.open());
  for (int flags : {0, 0x01, 0x03, 0x05, 0x06, 0x13, 0x15, 0x16, 0x17, 0x29, 0x32, 0x3f}) {
    EXPECT_EQ(talk.forge(kIn, flags, {}), Drop::kBadState) << flags;
  }
  EXPECT_TRUE(talk.say(kIn, kAck | 0xe8, 1));
}

TEST_P(StrictTcp, TheHandshakeCannotBeSkipped) {
  ASSERT_TRUE(talk.say(kOut, kSyn));
  EXPECT_EQ(talk.forge(kOut, kAck, {}), Drop::kBadState);
  EXPECT_EQ(talk.forge(kOut, kSyn | kAck, {}), Drop::kBadState);
  EXPECT_EQ(talk.forge(kIn, kAck, {}, 10), Drop::kBadState);
  EXPECT_EQ(talk.forge(kIn, kSyn | kAck, {0, 5}), Drop::kOutOfWindow);
  EXPECT_EQ(talk.forge(kIn, kRst | kAck, {0, 5}), Drop::kOutOfWindow);
  EXPECT_TRUE(talk.say(kIn, kSyn | kAck));
  EXPECT_EQ(talk.forge(kOut, kSyn, {-1}), Drop::kNone);  // each sent again
  EXPECT_EQ(talk.forge(kIn, kSyn | kAck, {-1}), Drop::kNone);
  EXPECT_EQ(talk.forge(kOut, kAck, {0, 5}), Drop::kOutOfWindow);
  EXPECT_TRUE(talk.say(kOut, kAck) && lasts());
}

TEST_P(StrictTcp, BothEndsMayOpenAtOnce) {
  ASSERT_TRUE(talk.say(kOut, kSyn) && talk.say(kIn, kSyn));
  EXPECT_EQ(talk.forge(kOut, kSyn | kAck, {-1}), Drop::kNone);
  EXPECT_EQ(talk.forge(kIn, kSyn | kAck, {-1}), Drop::kNone);
  expect_far_segments_dropped();
  EXPECT_TRUE(lasts());
}

TEST_P(StrictTcp, OnlyAnExactResetEndsAConnection) {
  ASSERT_TRUE(talk.open() && talk.exchange());
  EXPECT_EQ(talk.forge(kIn, kRst, {500}), Drop::kNone);  // for the client to challenge
  EXPECT_TRUE(lasts());
  EXPECT_TRUE(talk.say(kIn, kRst));
  EXPECT_FALSE(lasts());
}

TEST_P(StrictTcp, StraySynsDoNoHarm) {
  rig.reload("accept");
  ASSERT_TRUE(talk.open() && talk.exchange());
  EXPECT_EQ(talk.forge(kIn, kSyn, {kFar}), Drop::kNone);
  EXPECT_EQ(talk.forge(kIn, kSyn | kAck, {kFar}), Drop::kOutOfWindow);
  expect_far_segments_dropped();
  EXPECT_TRUE(lasts());
  // Late copies of the whole handshake.
  EXPECT_TRUE(Conversation(rig, GetParam()).open());
  EXPECT_TRUE(lasts());
}

TEST_P(StrictTcp, PortsMayBeUsedAgainWhetherOrNotTheLastConnectionClosed) {
  for (bool closes : {true, false, true}) {
    ASSERT_TRUE(talk.open() && talk.exchange()) << closes;
    expect_far_segments_dropped();
    ASSERT_TRUE(!closes || (talk.say(kOut, kFinAck) && talk.say(kIn, kFinAck) && talk.say(kOut, kAck)));
    for (uint32_t& number : talk.next) number += 3 * kFar;
  }
  EXPECT_EQ(rig.filter.connections.size() + rig.filter.connections6.size(), 1);
}

// RFC 9293, 3.5.1: the server still has a connection that the client and the firewall have forgotten.
TEST_P(StrictTcp, AHalfOpenConnectionCanBeDiscovered) {
  ASSERT_EQ(talk.forge(kOut, kSyn, {}), Drop::kNone);
  EXPECT_EQ(talk.forge(kIn, kAck, {kFar, kFar}), Drop::kNone);
  EXPECT_EQ(talk.forge(kOut, kRst, {kFar}), Drop::kNone);
  EXPECT_TRUE(talk.open() && lasts());
}

TEST_P(StrictTcp, CanBeTurnedOffAndOnAgain) {
  ASSERT_TRUE(talk.open() && talk.exchange());
  rig.settings.strict = false;
  rig.reload("accept outbound");
  for (uint32_t& number : talk.next) number += kFar;
  EXPECT_TRUE(talk.exchange());
  rig.settings.strict = true;
  rig.reload("accept outbound");
  EXPECT_TRUE(talk.exchange());
  rig.reload("accept");  // which forgets no windows
  expect_far_segments_dropped();
}

TEST_P(StrictTcp, AForgerCannotTeachANewHeadWrongWindows) {
  ASSERT_TRUE(talk.open() && talk.exchange());
  FirewallRig next;
  fail_over(rig, next);
  talk.rig = &next;
  for (int round = 0; round < 3; round++) {
    talk.forge(kIn, kAck, {kFar, 0}, 10);
    talk.forge(kIn, kRst, {kFar});
    ASSERT_TRUE(talk.say(kOut, kAck, 1000));
  }
  EXPECT_TRUE(lasts());
  expect_far_segments_dropped();
}

TEST_P(StrictTcp, AFailoverMayComeAtAnyStepOfTheHandshake) {
  for (int step : {1, 2}) {
    FirewallRig first, second;
    talk.rig = &first;
    int done = 0;
    for (auto [way, flags] : {std::pair<Direction, int>{kOut, kSyn}, {kIn, kSyn | kAck}, {kOut, kAck}}) {
      if (done++ == step) fail_over(first, *(talk.rig = &second));
      ASSERT_TRUE(talk.say(way, flags)) << step;
    }
    EXPECT_TRUE(lasts());
    expect_far_segments_dropped();
  }
}

// A sender that obeys its window, on a path that loses and reorders, while two nodes take turns as head.
TEST_P(StrictTcp, NoHonestSegmentIsDroppedOrLogged) {
  for (uint64_t seed = 1; seed <= 10; seed++) {
    Random random(seed);
    std::array<FirewallRig, 2> nodes;
    Conversation bulk(nodes[0], GetParam());
    ASSERT_TRUE(bulk.open() && bulk.exchange());
    // Offsets into the client's data.
    int64_t sent = 0, received = 0, heard = 0, edge = 128'000, promised = edge;
    for (int step = 1; step <= 3000; step++) {
      if (step % 600 == 1) {
        FirewallRig* other = &nodes[bulk.rig == nodes.data() ? 1 : 0];
        fail_over(*bulk.rig, *other);
        bulk.rig = other;
      }
      if (random.below(3) != 0) {
        int64_t at = random.below(10) == 0 || sent + 1000 > edge ? heard : sent;
        ASSERT_EQ(bulk.forge(kOut, kAck, {at}, 1000), Drop::kNone) << seed << " " << step;
        sent = std::max(sent, at + 1000);
      } else {
        received += random.below((sent - received) / 1000 + 1) * 1000;
        // The window varies, and its right edge never goes back.
        bulk.window = std::max<int64_t>(8 + random.below(2000), (promised - received + 127) / 128);
        promised = received + bulk.window * 128;
        ASSERT_EQ(bulk.forge(kIn, kAck, {0, received}), Drop::kNone) << seed << " " << step;
        if (step % 200 > 60) heard = received, edge = promised;
      }
      ASSERT_EQ(bulk.rig->head.record_size(), Partition::kRecordHeader);
    }
    EXPECT_GT(sent, 1'000'000);
    EXPECT_EQ(bulk.forge(kOut, kAck, {kFar}, 1), Drop::kOutOfWindow);
  }
}

}  // namespace
}  // namespace flowkeel::test
