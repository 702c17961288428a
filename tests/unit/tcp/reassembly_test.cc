#include "tests/support/random.hh"
#include "tests/support/tcp_rig.hh"

namespace flowkeel::test {
namespace {

TEST(FlowBuffers, AnyOrderAndOverlapGiveTheStreamAcrossAFailover) {
  for (uint64_t seed = 1; seed <= 30; seed++) {
    Random random(seed);
    TcpRig rig;
    rig.settings.enforce = seed % 2 == 0;
    rig.collect();
    rig.open();
    const Buffer bytes = random.bytes(20'000);
    const std::string text(bytes.begin(), bytes.end());
    for (int turn = 0; rig.read[tcp::kClient].size() < text.size(); turn++) {
      if (turn == 20) rig.fail_over();
      const size_t near = std::max<size_t>(rig.read[tcp::kClient].size() + random.below(6000), 2000) - 2000;
      const size_t at = std::min(near, text.size() - 1);
      ASSERT_EQ(rig.send(tcp::kClient, at, text.substr(at, 1 + random.below(1460))), Drop::kNone) << seed;
      rig.acked[tcp::kServer] = rig.read[tcp::kClient].size();
      rig.send(tcp::kServer, 0);
    }
    ASSERT_TRUE(rig.read[tcp::kClient] == text) << seed;
    EXPECT_LE(rig.tracker->buffered(), 3 * rig.settings.history);
  }
}

TEST(FlowBuffers, PeekReachesBeyondAHoleAndBehindTheCursor) {
  TcpRig rig;
  std::vector<tcp::Stream::Range> fragments;
  std::vector<std::string> seen;
  rig.collect();
  rig.events.on(tcp::kReceived, [&](tcp::Stream& stream) {
    fragments = stream.fragments(tcp::kClient);
    seen.clear();
    for (const uint64_t offset : {1, 4, 5001}) {
      std::array<uint8_t, 10> bytes;
      seen.emplace_back(bytes.data(), bytes.data() + stream.peek(tcp::kClient, offset, bytes));
    }
  });
  rig.open();
  for (auto [offset, text] : {std::pair{0, "abc"}, {5000, "xyz"}, {7, "h"}})
    rig.send(tcp::kClient, offset, text);
  EXPECT_EQ(fragments, (std::vector<tcp::Stream::Range>{{7, 8}, {5000, 5003}}));
  EXPECT_EQ(seen, (std::vector<std::string>{"bc", "", "yz"}));
}

TEST(FlowBuffers, BufferingIsSwitchedOffForASideOrAConnection) {
  TcpRig rig;
  rig.settings.buffer[tcp::kServer] = 0;
  rig.collect();
  rig.events.on(tcp::kNewData, [](tcp::Stream& stream) {
    if (stream.end(tcp::kClient).cursor > 3) stream.stop_buffering(tcp::kClient);
  });
  rig.open();
  rig.send(tcp::kServer, 0, "answer");
  EXPECT_EQ(rig.own.buffered(), 0U);
  for (const int offset : {0, 2, 4}) rig.send(tcp::kClient, offset, "ab");
  EXPECT_EQ(rig.read, (std::array<std::string, 2>{"abab", ""}));
  EXPECT_EQ(rig.own.buffered(), 0U);
}

TEST(FlowBuffers, EnforcingDropsWhatItCouldNotVouchFor) {
  for (const bool enforce : {false, true}) {
    TcpRig rig(16 << 10);
    rig.settings.enforce = rig.settings.checksums = enforce;
    rig.settings.buffer = {64 << 10, 64 << 10};
    rig.open();
    auto due = [&](Drop drop) { return enforce ? drop : Drop::kNone; };
    EXPECT_EQ(rig.send(tcp::kClient, 10, "abc"), Drop::kNone);
    EXPECT_EQ(rig.send(tcp::kClient, 9, "?aX"), due(Drop::kConflict));
    EXPECT_EQ(rig.send(tcp::kClient, 100'000, "far"), due(Drop::kOutOfWindow));
    EXPECT_EQ(rig.send(tcp::kClient, 5, {}, kFinAck), due(Drop::kBadState));
    Buffer damaged = rig.segment(tcp::kClient, 0, "a");
    damaged.back() ^= 1;
    EXPECT_EQ(rig.take(tcp::kClient, damaged).drop, due(Drop::kBadChecksum));
    Drop last = Drop::kNone;
    for (int offset = 20; offset < 60'000; offset += 1500) last = rig.send(tcp::kClient, offset, "x");
    EXPECT_EQ(last, due(Drop::kNoMemory));
    EXPECT_LE(rig.own.buffered(), 16U << 10);
  }
}

}  // namespace
}  // namespace flowkeel::test
