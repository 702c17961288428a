// The rewriters' core: edited streams under loss and resegmentation, failover, replay and shards.
#include "tests/support/ftp_rig.hh"
#include "tests/support/mirror.hh"
#include "tests/support/random.hh"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <map>

namespace flowkeel::test::rewriters {
namespace {

const End kInside{address("198.18.1.1"), 5000};

// A client that pipelines commands and cuts its retransmissions anywhere, over a path that loses packets on both
// sides of a gateway that fails over.
class LossyFtp {
 public:
  explicit LossyFtp(uint64_t seed)
      : random_(seed), base_(seed % 2 == 0 ? random_.word() : 0 - random_.below(300)) {
    while (lines_.size() < 30) {
      End data{kInside.host, static_cast<uint16_t>(6000 + 1500 * lines_.size())};
      lines_.emplace_back(random_.below(3) == 0 ? "NOOP\r\n" : port_command(data), data);
      sent_ += lines_.back().first;
    }
    seen_ = source_of(live_->send(0, segment(kInside, kFtp, base_ - 1, "", tcp::kSyn)));
    transmit(0, fresh_ = lines_[0].first.size());
  }

  void run() {
    for (int step = 0; acknowledged_ < sent_.size() && !testing::Test::HasFailure(); step++) {
      ASSERT_LT(step, 5000) << "the connection has stalled";
      if (step == 20) fail_over();
      // Only the gateway's first sight of a command must be whole.
      size_t from = random_.below(2) == 0 ? acknowledged_ : random_.below(fresh_ + 1);
      size_t to = std::min(from + 1 + random_.below(50), sent_.size());
      if (to > fresh_) to = sent_.find('\n', to - 1) + 1;
      if (random_.below(5) == 0) from = fresh_ + 1 + random_.below(20);  // after a gap
      if (from < to && transmit(from, to)) fresh_ = std::max(fresh_, to);
      if (random_.below(4) == 0) acknowledge();
    }
    std::string expected;
    for (const auto& [line, data] : lines_) {
      auto to = live_->rewriter.peek(
          FlowKey::of(data.host, Be16::of(data.port), kFtp.host, Be16::of(20), ip::kTcp));
      ASSERT_EQ(to.has_value(), line.starts_with("PORT"));
      expected += to ? port_command({to->source(), to->source_port().value()}) : line;
    }
    EXPECT_EQ(received(), expected);
  }

 private:
  bool transmit(size_t from, size_t to) {
    Buffer out = live_->send(0, segment(kInside, kFtp, base_ + from, sent_.substr(from, to - from)));
    if (out.empty()) return false;
    EXPECT_TRUE(checksums_hold(out));
    EXPECT_EQ(source_of(out), seen_);
    if (random_.below(3) == 0) return true;
    int32_t start = sequence_distance(load_be32(&out[24]), base_);
    size_t whole = received().size();
    for (size_t i = 40; i < out.size(); i++) {
      int32_t at = start + static_cast<int32_t>(i) - 40;
      // A receiver ignores what it has acknowledged. All else must agree, whichever copy it keeps.
      if (at >= static_cast<int32_t>(whole) || from >= acknowledged_) {
        EXPECT_EQ(arrived_.emplace(at, out[i]).first->second, out[i]) << at;
      }
    }
    return true;
  }

  void acknowledge() {
    std::string text = received();
    Buffer back = live_->send(1, segment(kFtp, seen_, base_ + text.size()));
    ASSERT_TRUE(checksums_hold(back));
    size_t claimed = load_be32(&back[28]) - base_;
    ASSERT_LE(claimed, fresh_);
    ASSERT_EQ(std::count(sent_.begin(), sent_.begin() + claimed, '\n'), std::ranges::count(text, '\n'));
    acknowledged_ = std::max(acknowledged_, claimed);
  }

  void fail_over() {
    ASSERT_TRUE(mirror_.replicate());
    ASSERT_EQ(mirror_.replica.hash(), mirror_.head.hash());
    mirror_.replica.set_mode(Partition::Mode::kLocal);
    live_ = &second_;
  }

  std::string received() const {
    std::string text;
    while (arrived_.contains(text.size())) text += static_cast<char>(arrived_.at(text.size()));
    return text;
  }

  Random random_;
  uint32_t base_;
  Mirror mirror_;
  Gateway first_{mirror_.head};
  Gateway second_{mirror_.replica, 256, 2};
  Gateway* live_ = &first_;
  End seen_{};
  std::vector<std::pair<std::string, End>> lines_;
  std::string sent_;
  size_t fresh_ = 0;  // the gateway has taken nothing from here on
  size_t acknowledged_ = 0;
  std::map<int32_t, uint8_t> arrived_;
};

TEST(Ftp, TheServerGetsOneStreamHoweverItIsCutAndLost) {
  for (uint64_t seed = 0; seed < 100 && !HasFailure(); seed++) {
    SCOPED_TRACE(seed);
    LossyFtp(seed).run();
  }
}

struct FtpSession : testing::Test {
  Partition state;
  Gateway gateway{state};
  End seen = source_of(gateway.send(0, segment(kInside, kFtp, 99, "", tcp::kSyn)));
  std::string command = port_command({kInside.host, 65535});
  Buffer translated = gateway.send(0, segment(kInside, kFtp, 100, command));
  uint32_t next = 100 + command.size();
  uint32_t shifted = 100 + translated.size() - 40;
};

TEST_F(FtpSession, ANewConnectionOnTheSamePortsStartsUnshiftedButAnOldSynChangesNothing) {
  ASSERT_NE(next, shifted);
  gateway.send(0, segment(kInside, kFtp, 99, "", tcp::kSyn));
  EXPECT_EQ(load_be32(&gateway.send(0, segment(kInside, kFtp, next))[24]), shifted);
  gateway.send(0, segment(kInside, kFtp, 7000, "", tcp::kSyn));
  EXPECT_EQ(gateway.send(0, segment(kInside, kFtp, 7001, "NOOP\r\n")), segment(seen, kFtp, 7001, "NOOP\r\n"));
}

TEST_F(FtpSession, ADamagedCommandIsNeitherRecordedNorGivenAGoodChecksum) {
  for (uint32_t number : {100U, next}) {
    Buffer damaged = segment(kInside, kFtp, number, command);
    damaged[damaged.size() - 3] = '4';
    uint64_t before = state.hash();
    gateway.send(0, damaged);
    EXPECT_EQ(gateway.drop, Drop::kBadChecksum);
    EXPECT_EQ(state.hash(), before);
  }
}

TEST_F(FtpSession, ACommandDamagedPastRecognitionIsTranslatedWhenItComesAgain) {
  Buffer damaged = segment(kInside, kFtp, next, command);
  damaged[40] = 'X';
  gateway.send(0, damaged);
  Buffer again = gateway.send(0, segment(kInside, kFtp, next, command));
  EXPECT_EQ(Buffer(again.begin() + 40, again.end()), Buffer(translated.begin() + 40, translated.end()));
}

TEST_F(FtpSession, AFifthCommandWaitsForAnAcknowledgmentUnlessItsOwnSegmentHoldsAllFive) {
  std::string five;
  for (uint16_t port = 1; port <= 5; port++) five += port_command({kInside.host, port});
  gateway.send(0, segment(kInside, kFtp, next, five));
  EXPECT_EQ(gateway.drop, Drop::kTableFull);
  gateway.send(1, segment(kFtp, seen, shifted));
  Buffer out = gateway.send(0, segment(kInside, kFtp, next, five));
  EXPECT_TRUE(std::string(out.begin(), out.end()).ends_with(port_command({kInside.host, 5})));
  EXPECT_EQ(gateway.rewriter.mappings.size(), 2 + 4);
}

TEST_F(FtpSession, AnErrorQuotesTheClientsOwnSequenceNumber) {
  Buffer error = error_packet(kFtp.host, gateway.send(0, segment(kInside, kFtp, next)), 28);
  ASSERT_EQ(rewrite_error(std::array{&gateway.rewriter}, error), Drop::kNone);
  EXPECT_EQ(error, error_packet(kFtp.host, segment(kInside, kFtp, next), 28));
}

TEST_F(FtpSession, AnyOptionsAndAnyDamageStayWithinThePacket) {
  Random random(1);
  for (int round = 0; round < 3000; round++) {
    Buffer options = random.bytes(4 * random.below(11));
    for (uint8_t& byte : options) byte = random.below(2) == 0 ? byte % 12 : random.below(2) * 4 + 1;
    ASSERT_TRUE(checksums_hold(gateway.send(1, segment(kFtp, seen, shifted, "", tcp::kAck, options))));
  }
  for (int round = 0; round < 3000; round++) {
    Buffer packet = random.mutated(segment(kInside, kFtp, next + random.below(50) - 25, command));
    gateway.send(0, packet);
    Buffer error = random.mutated(error_packet(kFtp.host, translated, 20 + random.below(30)));
    rewrite_error(std::array{&gateway.rewriter}, fenced(error));
  }
}

TEST_F(FtpSession, TheShiftLastsAsLongAsTheMapping) {
  gateway.send(1, segment(kFtp, seen, shifted, "200 \r\n"));
  state.set_time(Timeouts().tcp);
  EXPECT_EQ(load_be32(&gateway.send(0, segment(kInside, kFtp, next))[24]), shifted);
  state.set_time(3 * Timeouts().tcp);
  state.expire();
  EXPECT_EQ(gateway.rewriter.mappings.size() + gateway.rewriter.streams.size(), 0);
}

Buffer datagram(unsigned flow) {
  return udp_packet({kInside.host, static_cast<uint16_t>(1000 + flow)}, kFtp);
}

TEST(Rewriter, AFlowIsOneCacheLineAndItsLaterPacketsWriteNothing) {
  static_assert(sizeof(Rewriter::Mapping) == 48);
  Mirror mirror;
  Gateway head(mirror.head);
  for (int round = 0; round < 2; round++) {
    End seen = source_of(head.send(0, datagram(0)));
    EXPECT_FALSE(head.send(1, udp_packet(kFtp, seen)).empty());
    EXPECT_EQ(mirror.write().size() > Partition::kRecordHeader, round == 0);
  }
}

TEST(Rewriter, AReplicaGoesOnWithTheSameTurnAndPort) {
  Mirror mirror;
  Gateway head(mirror.head);
  Gateway replica(mirror.replica);
  for (unsigned flow = 0; flow < 5; flow++) head.send(0, datagram(flow));
  ASSERT_TRUE(mirror.replicate());
  mirror.replica.set_mode(Partition::Mode::kLocal);
  // To another peer, so that the earlier ports would be free.
  EXPECT_EQ(source_of(replica.send(0, udp_packet(kInside, {kFtp.host, 9}))), (End{address("198.18.0.1"), 3}));
}

TEST(Rewriter, APromotedReplicaKeepsGuaranteesThatItCannotSee) {
  Mirror mirror;
  Gateway head(mirror.head, 1);
  Gateway replica(mirror.replica, 1);
  head.send(0, datagram(0));
  mirror.head.set_time(60'000);
  head.send(0, datagram(0));
  ASSERT_TRUE(mirror.replicate());
  mirror.replica.set_mode(Partition::Mode::kLocal);
  EXPECT_TRUE(replica.send(0, datagram(1)).empty());
  mirror.replica.set_time(Timeouts().udp / 4 + 5000);
  EXPECT_FALSE(replica.send(0, datagram(1)).empty());
}

TEST(Rewriter, AReplayRepeatsRandomPortsAndEvictions) {
  Mirror mirror;
  Gateway master(mirror.head, 100, 1);
  Gateway backup(mirror.replica, 100, 2);
  mirror.head.make_repeatable();
  mirror.replica.make_repeatable();
  Journal journal;
  auto run = [&](Gateway& gateway, Partition& state, Millis from) {
    Random random(from);
    std::vector<Buffer> outputs;
    for (Millis now = from; now < from + 30'000; now += 30) {
      state.set_time(now);
      outputs.push_back(gateway.send(0, datagram(random.below(200))));
    }
    return outputs;
  };
  // The snapshot has neither the exact last-seen times nor the dice.
  run(master, mirror.head, 0);
  ASSERT_TRUE(mirror.replicate());
  mirror.replica.set_mode(Partition::Mode::kLocal);

  current_journal = &journal;
  std::vector<Buffer> first = run(master, mirror.head, 30'000);
  Buffer values(journal.values().begin(), journal.values().end());
  journal.start_replaying(0);
  journal.begin_replay({}, values);
  std::vector<Buffer> second = run(backup, mirror.replica, 30'000);
  current_journal = nullptr;
  EXPECT_TRUE(journal.end_replay(0));
  EXPECT_EQ(first, second);
  EXPECT_EQ(mirror.head.hash(), mirror.replica.hash());
  EXPECT_GT(backup.rewriter.failures(), 0);
}

TEST(Rewriter, ALoweredCapacityIsReachedAsNewFlowsCome) {
  Partition state;
  Gateway gateway(state, 2000);
  unsigned flow = 0;
  while (flow < 2000) gateway.send(0, datagram(flow++));
  gateway.limit.set_capacity(10);
  EXPECT_EQ(gateway.limit.size(), 2000 - 1024);
  for (; flow < 3000; flow++) {
    state.set_time(flow * 5);
    gateway.send(0, datagram(flow));
  }
  state.set_time(60'000);
  gateway.rewriter.guarantees.other = 0;
  for (; flow < 4000; flow++) ASSERT_FALSE(gateway.send(0, datagram(flow)).empty());
  EXPECT_EQ(gateway.limit.size(), 10);
}

TEST(Rewriter, APortFromARangeKeepsItsShardAndAFixedOneServesAll) {
  Partition state;
  Gateway gateway(state);
  gateway.rewriter.sharding = Sharding(5);
  for (unsigned flow = 0; flow < 100; flow++) {
    Be16 port = Be16::of(source_of(gateway.send(0, datagram(flow))).port);
    ASSERT_EQ(shard_of_port(port, 5), shard_of_port(Be16::of(1000 + flow), 5));
  }
  gateway.mapper.routes.pop_back();
  gateway.patterns[0].pattern.source_ports = {7, 7};
  for (uint16_t port = 100; port < 120; port++)
    EXPECT_EQ(gateway.send(0, udp_packet({kInside.host, port}, {kFtp.host, port})).size(), 31);
}

TEST(Rewriter, HandsOutNoServicePortAndServesAHostThatSendsFromOne) {
  Partition state;
  Gateway gateway(state);
  Sharding& sharding = gateway.rewriter.sharding = Sharding(3);
  gateway.mapper.routes.pop_back();
  gateway.patterns[0].pattern.source_ports = {1000, 1999};
  sharding.add_services({1000, 1499});
  for (uint16_t port = 1450; port < 1550; port++) {
    End seen = source_of(gateway.send(0, udp_packet({kInside.host, port}, {kFtp.host, 53})));
    EXPECT_GE(seen.port, 1500);
    EXPECT_EQ(sharding.of_ports(Be16::of(seen.port), Be16::of(53)),
              sharding.of_ports(Be16::of(port), Be16::of(53)));
  }
}

}  // namespace
}  // namespace flowkeel::test::rewriters
