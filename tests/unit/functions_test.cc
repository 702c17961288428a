// What holds for every network function.
#include "tests/support/firewall_rig.hh"
#include "tests/support/monitor_rig.hh"
#include "tests/support/nat_rig.hh"
#include "tests/support/random.hh"

#include <flowkeel/rewriters/rewriter.hh>

namespace flowkeel::test {
namespace {

struct RewriterRig : Rig {
  RewriterRig() {
    outbound.pattern.sources = {kPublic};
    outbound.pattern.source_ports = {20000, 29999};
    mapper.routes = {{&outbound, {0, 1}}};
    has_sides = false;
    rewriter.inputs.resize(2);
    rewriter.inputs[0].mapper = &mapper;
    EXPECT_TRUE(rewriter.mappings.allocate(8192, 1));
    head.add("mappings", rewriter.mappings);
  }
  void process(Direction direction, std::span<Work> batch) override {
    rewriter.process(index(direction), batch);
  }
  SharedPattern outbound;
  Mapper mapper;
  Rewriter rewriter{1};
};

std::unique_ptr<Rig> make_rig(std::string_view name) {
  if (name == "firewall") return std::make_unique<FirewallRig>();
  if (name == "monitor") return std::make_unique<MonitorRig>();
  if (name == "rewriter") return std::make_unique<RewriterRig>();
  return std::make_unique<NatRig>(name == "flow" ? Style::kFlow : Style::kEndpoint);
}

struct AnyFunction : testing::TestWithParam<const char*> {
  std::unique_ptr<Rig> rig = make_rig(GetParam());
  Buffer reply = udp_packet(kServer, kClient);
  std::vector<Buffer> samples = {udp_packet(kClient, kServer),
                                 with_options(tcp_packet(kClient, kServer, kSyn, {1}), Buffer(8, 1)),
                                 icmp_packet(kClient.host, kServer.host, icmp::kEcho, 9),
                                 error_packet(kClient.host, with_options(reply, Buffer(4, 1)))};
};
INSTANTIATE_TEST_SUITE_P(, AnyFunction,
                         testing::Values("firewall", "monitor", "endpoint", "flow", "rewriter"),
                         [](const auto& info) { return info.param; });

TEST_P(AnyFunction, DropsEveryTruncationAndKeepsNoStateForIt) {
  for (const Buffer& sample : samples) {
    for (size_t size = 0; size < sample.size(); size++) {
      Buffer cut(sample.begin(), sample.begin() + size);
      ASSERT_EQ(rig->send(kOut, cut), Drop::kTruncated) << size;
      // The same with an IP header that admits to it.
      size_t transport = sample[9] == ip::kTcp ? tcp::kSize : 8;
      if (size < header_length(sample) || size >= header_length(sample) + transport) continue;
      put16(cut, 2, size);
      ASSERT_EQ(rig->send(kOut, resealed(cut)), Drop::kTruncated) << size;
    }
  }
  for (size_t quoted = 0; quoted < 28; quoted++) {
    ASSERT_EQ(rig->send(kOut, error_packet(kClient.host, reply, quoted)), Drop::kTruncated) << quoted;
  }
  EXPECT_EQ(rig->head.record_size(), Partition::kRecordHeader);
}

TEST_P(AnyFunction, DropsImpossibleLengthsAsMalformed) {
  auto edited = [](Buffer packet, size_t at, uint8_t value) {
    packet[at] = value;
    return packet;
  };
  Buffer segment = tcp_packet(kClient, kServer, kSyn);
  for (const Buffer& packet :
       {edited(segment, 0, 0x55), edited(segment, 0, 0x44), edited(segment, 3, 19), edited(segment, 32, 0x40),
        edited(segment, 32, 0x60), edited(samples[0], 25, 7), edited(samples[0], 25, 12)}) {
    EXPECT_EQ(rig->send(kOut, packet), Drop::kMalformed);
  }
}

TEST_P(AnyFunction, StaysWithinMutatedPacketsAndNeverMendsTheirHeaders) {
  Random random(4);
  size_t passed = 0;
  for (int round = 0; round < 40'000; round++) {
    Buffer packet = random.mutated(samples[round % samples.size()]);
    if (round % 4 == 3 && round % 3 != 0) {
      // Damage that gets past the checksums of an error and of what it quotes.
      Buffer quoted = random.mutated(with_options(reply, Buffer(4, 1)));
      packet = error_packet(kClient.host, header_length(quoted) <= quoted.size() ? resealed(quoted) : quoted);
    }
    rig->wait(1000);
    if (!rig->passes(round % 5 == 0 ? kIn : kOut, packet)) {
      ASSERT_EQ(rig->out, packet);
      continue;
    }
    passed++;
    // Damage can make a whole IPv6 packet, which has no header checksum.
    if (packet[0] >> 4 == 6) {
      ASSERT_GE(packet.size(), 40 + load<Be16>(&packet[4]).value());
      continue;
    }
    ASSERT_LE(header_length(packet), packet.size());
    auto header_sum = [](const Buffer& one) { return plain_checksum(Bytes(one).first(header_length(one))); };
    ASSERT_EQ(header_sum(rig->out), header_sum(packet));
  }
  EXPECT_GT(passed, 5000);
}

struct Stateful : AnyFunction {};
INSTANTIATE_TEST_SUITE_P(, Stateful, testing::Values("firewall", "endpoint", "flow"),
                         [](const auto& info) { return info.param; });

TEST_P(Stateful, OnlyASynOpensAConnection) {
  for (int flags : {0, +kAck, kSyn | kAck, kSyn | tcp::kFin, kSyn | kRst, +kRst}) {
    EXPECT_EQ(rig->send(kOut, tcp_packet(kClient, kServer, flags)), Drop::kNoFlow) << flags;
  }
  EXPECT_TRUE(rig->passes(kOut, tcp_packet(kClient, kServer, kSyn | 0xc0)));  // ECN
}

TEST_P(Stateful, TimeoutsFollowAConnectionsProgress) {
  ASSERT_TRUE(rig->passes(kOut, tcp_packet(kClient, kServer, kSyn)));
  End seen = source_of(rig->out);
  rig->wait(kTimeouts.tcp_opening + 1);
  EXPECT_FALSE(rig->passes(kIn, tcp_packet(kServer, seen, kSyn | kAck)));

  seen = handshake(*rig);
  rig->wait(kTimeouts.tcp);
  EXPECT_TRUE(rig->passes(kOut, tcp_packet(kClient, kServer, kFinAck)));
  rig->wait(kTimeouts.tcp);  // half closed
  hang_up(*rig, seen);
  rig->wait(kTimeouts.tcp_closing + 1);
  EXPECT_EQ(rig->send(kIn, tcp_packet(kServer, seen, kAck)), Drop::kNoFlow);
}

TEST_P(Stateful, AConnectionOnTheSamePortsStartsAfresh) {
  hang_up(*rig, handshake(*rig));
  End seen = handshake(*rig);
  rig->wait(kTimeouts.tcp);
  EXPECT_TRUE(rig->passes(kIn, tcp_packet(kServer, seen, kAck)));
}

TEST_P(Stateful, AResetCountsOnlyIfItsSenderStopsTalking) {
  End seen = handshake(*rig);
  EXPECT_TRUE(rig->passes(kIn, tcp_packet(kServer, seen, kRst)));
  EXPECT_TRUE(rig->passes(kIn, tcp_packet(kServer, seen, kAck)));
  rig->wait(kTimeouts.tcp);
  EXPECT_TRUE(rig->passes(kIn, tcp_packet(kServer, seen, kRst)));
  rig->wait(kTimeouts.tcp_closing + 1);
  EXPECT_EQ(rig->send(kIn, tcp_packet(kServer, seen, kAck)), Drop::kNoFlow);
}

TEST_P(Stateful, ErrorsPassBothWaysButKeepNothingAlive) {
  ASSERT_TRUE(rig->passes(kOut, samples[0]));
  Buffer sent = rig->out;
  End seen = source_of(sent);
  rig->wait(kTimeouts.udp);
  EXPECT_TRUE(rig->passes(kIn, error_packet(kRouter, sent)));
  EXPECT_EQ(rig->out, error_packet(kRouter, samples[0]));
  EXPECT_TRUE(rig->passes(kOut, error_packet(kClient.host, reply)));
  EXPECT_EQ(rig->out, error_packet(seen.host, udp_packet(kServer, seen)));

  EXPECT_EQ(rig->send(kIn, error_packet(kRouter, udp_packet({seen.host, 9}, kServer))), Drop::kNoFlow);
  EXPECT_EQ(rig->send(kIn, icmp_packet(kRouter, kStranger.host, icmp::kUnreachable, 0, sent)),
            Drop::kMalformed);
  Buffer damaged = error_packet(kRouter, sent);
  damaged.back()++;
  EXPECT_EQ(rig->send(kIn, damaged), Drop::kBadChecksum);
  rig->wait(1);
  EXPECT_FALSE(rig->passes(kIn, udp_packet(kServer, seen)));
}

TEST_P(Stateful, APingLetsInOnlyItsReplies) {
  for (uint16_t identifier : {0, 7}) {
    ASSERT_TRUE(rig->passes(kOut, icmp_packet(kClient.host, kServer.host, icmp::kEcho, identifier, {0})));
    End seen{source_of(rig->out).host, load<Be16>(&rig->out[24]).value()};
    EXPECT_TRUE(rig->passes(kIn, icmp_packet(kServer.host, seen.host, icmp::kEchoReply, seen.port, {0})));
    EXPECT_EQ(rig->out, icmp_packet(kServer.host, kClient.host, icmp::kEchoReply, identifier, {0}));
    EXPECT_FALSE(rig->passes(kIn, icmp_packet(kServer.host, seen.host, icmp::kEchoReply, seen.port + 1)));
    for (uint8_t type : {8, 5, 13}) {
      EXPECT_FALSE(rig->passes(kIn, icmp_packet(kServer.host, seen.host, type, seen.port))) << +type;
    }
    EXPECT_FALSE(rig->passes(kOut, icmp_packet(kClient.host, kServer.host, icmp::kEchoReply, identifier)));
  }
}

TEST_P(Stateful, DropsFragments) {
  for (unsigned field : {0x2000, 0x0001}) {
    EXPECT_EQ(rig->send(kOut, with_fragment_field(samples[0], field)), Drop::kFragment);
  }
}

TEST_P(Stateful, OnlyPacketsThatTouchUncommittedStateWait) {
  End seen = handshake(*rig);
  rig->write();
  rig->commit();
  Buffer syn = tcp_packet({kClient.host, 6000}, kServer, kSyn);
  for (const auto& [packet, waits] :
       {std::pair{syn, true}, {syn, true}, {tcp_packet(kClient, kServer, kAck), false}}) {
    ASSERT_TRUE(rig->passes(kOut, packet));
    EXPECT_EQ(rig->work.stamp != 0, waits);
    rig->write();
  }
  ASSERT_TRUE(rig->passes(kIn, tcp_packet(kServer, seen, kFinAck)));
  EXPECT_NE(rig->work.stamp, 0);
}

TEST_P(Stateful, AnEstablishedFlowLogsAlmostNothing) {
  handshake(*rig);
  rig->write();
  size_t logged = 0;
  Buffer segment = tcp_packet(kClient, kServer, kAck, {1});
  for (int packet = 0; packet < 80'000; packet++) {
    rig->commit();
    rig->wait(100);
    ASSERT_TRUE(rig->passes(kOut, segment));
    ASSERT_EQ(rig->work.stamp, 0);
    logged += rig->write().size() - Partition::kRecordHeader;
  }
  EXPECT_GT(logged, 0);
  EXPECT_LT(logged, 400);
}

}  // namespace
}  // namespace flowkeel::test
