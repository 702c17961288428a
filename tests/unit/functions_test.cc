// Checksums, rewriting, rules, and the firewall, monitor and NAT.
#include "tests/support/fence.hh"
#include "tests/support/mirror.hh"
#include "tests/support/random.hh"

#include <flowkeel/functions/connection_filter.hh>
#include <flowkeel/functions/flow_meter.hh>
#include <flowkeel/functions/translator.hh>
#include <flowkeel/net/rewrite.hh>
#include <flowkeel/rewriters/rewriter.hh>

#include <gtest/gtest.h>

#include <set>

namespace flowkeel::test {
namespace {

using Style = Translator::Style;

constexpr Direction kOut = Direction::kForward, kIn = Direction::kReverse;
constexpr uint8_t kSyn = tcp::kSyn, kAck = tcp::kAck, kFinAck = tcp::kFin | tcp::kAck, kRst = tcp::kRst;
const End kClient{address("198.18.1.1"), 5000};
const End kServer{address("198.18.2.1"), 80};
const End kStranger{address("198.18.2.2"), 81};
const Ipv4 kPublic = address("198.18.2.254");
const Ipv4 kRouter = address("198.19.0.1");
const Timeouts kTimeouts;

FlowKey key_of(End from, End to, uint8_t protocol) {
  return FlowKey::of(from.host, Be16::of(from.port), to.host, Be16::of(to.port), protocol);
}

Buffer rewritten(Buffer packet, const FlowKey& to) {
  Flow flow;
  EXPECT_EQ(parse_flow(packet, flow), Drop::kNone);
  rewrite(packet.data(), flow, to);
  return packet;
}

TEST(Checksum, EqualsThePlainSumAtEveryLengthAndAlignment) {
  Random random(1);
  for (size_t size = 0; size < 2000; size++) {
    Buffer bytes = random.bytes(size + size % 4);
    Bytes part = Bytes(bytes).last(size);
    ASSERT_EQ(Be16{checksum(part)}.value(), plain_checksum(part)) << size;
  }
  EXPECT_EQ(checksum(Buffer(65534, 0xff)), 0);
}

TEST(Rewrite, GivesThePacketThatTheOtherEndsWouldHaveBuilt) {
  Random random(2);
  for (int round = 0; round < 20'000; round++) {
    Buffer payload = random.bytes(random.below(8));
    Buffer options(4 * random.below(11), 1);
    uint8_t protocol = round % 2 == 0 ? ip::kTcp : ip::kUdp;
    auto build = [&](End from, End to) {
      return with_options(
          protocol == ip::kTcp ? tcp_packet(from, to, kAck, payload) : udp_packet(from, to, payload),
          options);
    };
    End ends[] = {random.end(), random.end(), random.end(), random.end()};
    ASSERT_EQ(rewritten(build(ends[0], ends[1]), key_of(ends[2], ends[3], protocol)),
              build(ends[2], ends[3]));
  }
}

TEST(Rewrite, NeitherMakesNorFillsInAZeroUdpChecksum) {
  Buffer packet = udp_packet(kClient, kServer);
  for (unsigned port = 0; port < 65536; port++) {
    End from{kPublic, static_cast<uint16_t>(port)};
    ASSERT_EQ(rewritten(packet, key_of(from, kServer, ip::kUdp)), udp_packet(from, kServer));
  }
  Buffer expected = udp_packet(kStranger, kServer);
  put16(packet, 26, 0);
  put16(expected, 26, 0);
  EXPECT_EQ(rewritten(packet, key_of(kStranger, kServer, ip::kUdp)), expected);
}

TEST(Rewrite, KeepsPingChecksumsRightEvenWhenAllElseIsZero) {
  Random random(3);
  for (int round = 0; round < 5000; round++) {
    Buffer body = random.bytes(random.below(3));
    End before = random.end();
    End after = random.end();
    ASSERT_EQ(rewritten(icmp_packet(before.host, kRouter, icmp::kEcho, before.port, body),
                        key_of(after, {kRouter, 0}, ip::kIcmp)),
              icmp_packet(after.host, kRouter, icmp::kEcho, after.port, body));
    Buffer reply = rewritten(icmp_packet(kRouter, before.host, icmp::kEchoReply, before.port, body),
                             key_of({kRouter, 0}, after, ip::kIcmp));
    ASSERT_TRUE(checksums_hold(reply)) << round;
    ASSERT_EQ(load<Be16>(&reply[24]).value(), after.port);
  }
}

TEST(Rewrite, TranslatesWhatAnErrorQuotesHoweverLittleThatIs) {
  auto causes = [](End from) {
    return std::vector{udp_packet(from, kServer), tcp_packet(from, kServer, kAck, {1, 2, 3}),
                       icmp_packet(from.host, kServer.host, icmp::kEcho, from.port)};
  };
  for (size_t kind = 0; kind < 3; kind++) {
    for (const Buffer& options : {Buffer{}, Buffer(12, 1)}) {
      Buffer seen = with_options(causes({kPublic, 61000})[kind], options);
      Buffer sent = with_options(causes(kClient)[kind], options);
      End peer = kind == 2 ? End{kServer.host, 0} : kServer;
      for (size_t quoted = 28 + options.size(); quoted <= seen.size(); quoted++) {
        if (kind == 1 && quoted == 37 + options.size()) continue;  // half of a checksum cannot be adjusted
        ASSERT_EQ(rewritten(with_options(error_packet(kRouter, seen, quoted), options),
                            key_of(peer, kClient, seen[9])),
                  with_options(error_packet(kRouter, sent, quoted), options))
            << kind << " " << quoted;
      }
    }
  }
}

TEST(Addresses, AreReadStrictly) {
  for (const char* text : {"", "1.2.3", "1.2.3.256", "01.2.3.4", "1.2.3.4/", "1.2.3.4/33", "1.2.3.4/-1"}) {
    EXPECT_FALSE(parse_prefix(text)) << text;
  }
  for (const char* text : {"", "-", "1-", "-1", "2-1", "65536", "+1", "1-2-3", "0x10"}) {
    EXPECT_FALSE(parse_ports(text)) << text;
  }
  EXPECT_FALSE(parse_mac("02:00:00:00:00"));
  EXPECT_FALSE(parse_mac("02:00:00:00:00:0g"));
  EXPECT_EQ(parse_mac("02-00-00-00-0A-ff"), (Mac{2, 0, 0, 0, 10, 255}));
  EXPECT_TRUE(parse_prefix("0.0.0.0/0")->contains(kRouter));
}

TEST(Rules, TheFirstMatchDecidesAndTheDefaultIsToDrop) {
  Rules rules;
  ASSERT_FALSE(
      rules.parse("drop tcp to port 25\n"
                  "accept outbound tcp from 198.18.1.0/24 port 1024-65535 to any\n"
                  "accept inbound udp to 198.18.1.1 port 53\n"
                  "accept protocol 47\n"));
  EXPECT_TRUE(rules.accepts(kOut, key_of(kClient, kServer, ip::kTcp)));
  EXPECT_TRUE(rules.accepts(kOut, key_of({kClient.host, 1024}, kServer, ip::kTcp)));
  EXPECT_FALSE(rules.accepts(kOut, key_of({kClient.host, 1023}, kServer, ip::kTcp)));
  EXPECT_FALSE(rules.accepts(kOut, key_of(kClient, {kServer.host, 25}, ip::kTcp)));
  EXPECT_FALSE(rules.accepts(kOut, key_of({kRouter, 5000}, kServer, ip::kTcp)));
  EXPECT_FALSE(rules.accepts(kOut, key_of(kClient, kServer, ip::kUdp)));
  EXPECT_FALSE(rules.accepts(kIn, key_of(kClient, kServer, ip::kTcp)));
  EXPECT_TRUE(rules.accepts(kIn, key_of(kServer, {kClient.host, 53}, ip::kUdp)));
  EXPECT_TRUE(rules.accepts(kIn, key_of(kServer, kClient, 47)));
}

TEST(Rules, ReadUntidyFiles) {
  for (const char* text : {"drop tcp to any port 25\r\naccept\r\n", "drop tcp to any port 25\raccept",
                           "\xef\xbb\xbf# r\xc3\xa8gles\n\n\t DROP  Tcp\tto ANY port 25#smtp\n \nAccept  "}) {
    Rules rules;
    ASSERT_FALSE(rules.parse(text)) << text;
    EXPECT_EQ(rules.size(), 2);
    EXPECT_FALSE(rules.accepts(kOut, key_of(kClient, {kServer.host, 25}, ip::kTcp)));
    EXPECT_TRUE(rules.accepts(kOut, key_of(kClient, kServer, ip::kTcp)));
  }
}

TEST(Rules, AnErrorGivesLineAndCauseAndAddsNothing) {
  std::string too_many;
  for (size_t i = 0; i <= Rules::kMostRules; i++) too_many += "drop\n";
  const std::tuple<std::string, size_t, const char*> cases[] = {
      {"accept\r\n\r\nallow\r\n", 3, "found 'allow', expected 'accept' or 'drop'"},
      {"#\raccept from", 2, "found nothing"},
      {"accept from 198.18.1.0/33", 1, "'198.18.1.0/33'"},
      {"accept from 198.18.1.7/24", 1, "198.18.1.0/24"},
      {"accept to 198.18.1.7/0", 1, "0.0.0.0/0"},
      {"accept to ::1", 1, "IPv4"},
      {"accept to any port 22", 1, "'tcp' or 'udp'"},
      {"accept tcp to any port 80,443", 1, "'80,443'"},
      {"accept tcp to any port 90-80", 1, "'90-80'"},
      {"accept protocol 256", 1, "0 to 255"},
      {"accept tcp outbound", 1, "found 'outbound'"},
      {"accept \x1b[2J", 1, "'?[2J'"},
      {"\xff\xfe"
       "a",
       1, "UTF-16"},
      {too_many, Rules::kMostRules + 1, "at most 10000"},
      {std::string(Rules::kLargestFile + 1, ' '), 1, "1 MiB"}};
  for (const auto& [text, line, cause] : cases) {
    Rules rules;
    RuleError error = rules.parse(text).value_or(RuleError{0, "accepted"});
    EXPECT_EQ(error.line, line) << cause;
    EXPECT_PRED_FORMAT2(testing::IsSubstring, cause, error.cause);
    EXPECT_EQ(rules.size(), 0);
  }
}

// Runs packets through a function one at a time, with its state in a logged partition.
struct Rig : Mirror {
  virtual ~Rig() = default;
  virtual void process(Direction direction, std::span<Work> batch) = 0;

  Drop send(Direction direction, const Buffer& packet) {
    std::span<uint8_t> copy = fenced(packet);
    work = {};
    work.ip = copy.data();
    work.size = copy.size();
    process(direction, {&work, 1});
    out.assign(copy.begin(), copy.end());
    if (work.drop == Drop::kNone && has_sides) {
      EXPECT_EQ(work.output, index(direction));
    }
    return work.drop;
  }
  bool passes(Direction direction, const Buffer& packet) { return send(direction, packet) == Drop::kNone; }
  void wait(Millis time) { head.set_time(head.now() + time); }

  bool has_sides = true;
  Work work{};
  Buffer out;
};

struct FirewallRig : Rig {
  explicit FirewallRig(std::string_view rules = "accept outbound", uint32_t capacity = 1024) {
    EXPECT_FALSE(filter.rules.parse(rules));
    EXPECT_TRUE(filter.connections.allocate(capacity, 1));
    head.add("connections", filter.connections);
  }
  void process(Direction direction, std::span<Work> batch) override { filter.process(direction, batch); }
  ConnectionFilter filter;
};

struct MonitorRig : Rig {
  explicit MonitorRig(uint32_t capacity = 1024) {
    EXPECT_TRUE(meter.flows.allocate(capacity, 1));
    head.add("flows", meter.flows);
    head.add("packets", meter.packets);
    head.add("bytes", meter.bytes);
  }
  void process(Direction direction, std::span<Work> batch) override { meter.process(direction, batch); }
  FlowMeter meter;
};

struct NatRig : Rig {
  explicit NatRig(Style style, PortRange ports = {20000, 29999}, uint32_t capacity = 8192) {
    Pattern outbound;
    outbound.action = Pattern::Action::kMap;
    outbound.sources = {kPublic};
    outbound.source_ports = ports;
    outbound.reply_output = 1;
    nat.style = style;
    nat.inputs = {outbound, Pattern{}};
    EXPECT_TRUE(nat.mappings.allocate(capacity, 1));
    head.add("mappings", nat.mappings);
  }
  void process(Direction direction, std::span<Work> batch) override { nat.process(index(direction), batch); }
  Translator nat{1};
};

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

// Returns the client as the server sees it.
End handshake(Rig& rig, End server = kServer) {
  EXPECT_TRUE(rig.passes(kOut, tcp_packet(kClient, server, kSyn)));
  End seen = source_of(rig.out);
  EXPECT_TRUE(rig.passes(kIn, tcp_packet(server, seen, kSyn | kAck)));
  EXPECT_EQ(rig.out, tcp_packet(server, kClient, kSyn | kAck));
  EXPECT_TRUE(rig.passes(kOut, tcp_packet(kClient, server, kAck)));
  EXPECT_EQ(rig.out, tcp_packet(seen, server, kAck));
  return seen;
}

void hang_up(Rig& rig, End seen, End server = kServer) {
  EXPECT_TRUE(rig.passes(kOut, tcp_packet(kClient, server, kFinAck)));
  EXPECT_TRUE(rig.passes(kIn, tcp_packet(server, seen, kFinAck)));
  EXPECT_TRUE(rig.passes(kOut, tcp_packet(kClient, server, kAck)));
}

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
       {edited(segment, 0, 0x65), edited(segment, 0, 0x44), edited(segment, 3, 19), edited(segment, 32, 0x40),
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

TEST(Firewall, LetsInOnlyRepliesAndWhatRulesAccept) {
  FirewallRig rig("accept outbound\naccept inbound tcp to any port 22");
  EXPECT_EQ(rig.send(kIn, udp_packet(kServer, kClient)), Drop::kPolicy);
  EXPECT_TRUE(rig.passes(kOut, udp_packet(kClient, kServer)));
  EXPECT_TRUE(rig.passes(kIn, udp_packet(kServer, kClient)));
  EXPECT_EQ(rig.send(kIn, udp_packet(kStranger, kClient)), Drop::kPolicy);
  EXPECT_EQ(rig.send(kIn, udp_packet(kClient, kServer)),
            Drop::kPolicy);  // the inside's address, from outside
  EXPECT_TRUE(rig.passes(kIn, tcp_packet(kServer, {kClient.host, 22}, kSyn)));
  EXPECT_TRUE(rig.passes(kOut, tcp_packet({kClient.host, 22}, kServer, kSyn | kAck)));
  EXPECT_TRUE(rig.passes(kOut, ip_packet(kClient.host, kServer.host, 47, Buffer(8), 4)));
  EXPECT_TRUE(rig.passes(kIn, ip_packet(kServer.host, kClient.host, 47, Buffer(8), 4)));
}

TEST(Firewall, TheOutsideCannotReopenAClosedConnection) {
  FirewallRig rig;
  hang_up(rig, handshake(rig));
  EXPECT_EQ(rig.send(kIn, tcp_packet(kServer, kClient, kSyn)), Drop::kPolicy);
}

TEST(Firewall, AnAckAfterItsResetDoesNotLetTheOutsideReopenAConnection) {
  FirewallRig rig;
  ASSERT_TRUE(rig.passes(kOut, tcp_packet(kClient, kServer, kSyn)));
  ASSERT_TRUE(rig.passes(kIn, tcp_packet(kServer, kClient, kSyn)));  // a simultaneous open (RFC 5382, REQ-2)
  handshake(rig);
  ASSERT_TRUE(rig.passes(kIn, tcp_packet(kServer, kClient, kRst)));
  ASSERT_TRUE(rig.passes(kIn, tcp_packet(kServer, kClient, kAck)));
  EXPECT_EQ(rig.send(kIn, tcp_packet(kServer, kClient, kSyn)), Drop::kPolicy);
}

TEST(Firewall, WhenFullRefusesNewConnectionsAndKeepsOldOnes) {
  FirewallRig rig("accept outbound", 1);
  handshake(rig);
  EXPECT_EQ(rig.send(kOut, udp_packet(kClient, kServer)), Drop::kTableFull);
  EXPECT_TRUE(rig.passes(kIn, tcp_packet(kServer, kClient, kAck)));
}

TEST(Monitor, CountsBothWaysAndPassesWhatItCannotTrack) {
  MonitorRig rig(1);
  Buffer padded = udp_packet(kClient, kServer, Buffer(2));
  padded.resize(46);
  EXPECT_TRUE(rig.passes(kOut, padded));
  EXPECT_TRUE(rig.passes(kIn, udp_packet(kServer, kClient, Buffer(72))));
  EXPECT_TRUE(rig.passes(kIn, with_fragment_field(udp_packet(kServer, kClient, Buffer(12)), 0x2000)));
  auto usage = rig.meter.flows.look_up(key_of(kClient, kServer, ip::kUdp));
  ASSERT_TRUE(usage);
  EXPECT_EQ(usage->packets, (std::array<uint64_t, 2>{1, 1}));
  EXPECT_EQ(usage->bytes, (std::array<uint64_t, 2>{30, 100}));
  EXPECT_EQ(rig.meter.packets.peek(), 3);
  EXPECT_EQ(rig.meter.bytes.peek(), 170);
  EXPECT_EQ(rig.meter.flows.refusals(), 1);
  EXPECT_NE(rig.head.take_stamp(), 0) << "the totals hold the whole batch";
}

struct EitherNat : testing::TestWithParam<Style> {};
INSTANTIATE_TEST_SUITE_P(, EitherNat, testing::Values(Style::kEndpoint, Style::kFlow),
                         [](const auto& info) { return info.index == 0 ? "endpoint" : "flow"; });

End host_number(uint32_t number) { return {Ipv4::of(kClient.host.value() + number), 20000}; }

TEST_P(EitherNat, UsesEveryPortOnceThenRefusesUntilSomeExpire) {
  NatRig rig(GetParam(), {20000, 20999});
  std::vector<End> seen;
  std::set<uint16_t> ports;
  for (uint32_t i = 0; i < 1000; i++) {
    ASSERT_TRUE(rig.passes(kOut, udp_packet(host_number(i), kServer))) << i;
    ports.insert(seen.emplace_back(source_of(rig.out)).port);
  }
  EXPECT_EQ(seen[0], (End{kPublic, 20000})) << "a free port is kept";
  EXPECT_EQ(ports.size(), 1000);
  EXPECT_EQ(*ports.begin(), 20000);
  EXPECT_EQ(*ports.rbegin(), 20999);
  EXPECT_EQ(rig.send(kOut, udp_packet(host_number(1000), kServer)), Drop::kNoPort);
  EXPECT_TRUE(rig.passes(kOut, tcp_packet(host_number(1000), kServer, kSyn))) << "TCP has ports of its own";
  EXPECT_EQ(rig.passes(kOut, udp_packet(host_number(1000), kStranger)), GetParam() == Style::kFlow);

  rig.wait(kTimeouts.udp);
  for (uint32_t i = 1; i < 1000; i++) {
    ASSERT_TRUE(rig.passes(kIn, udp_packet(kServer, seen[i])));
    ASSERT_EQ(rig.out, udp_packet(kServer, host_number(i)));
  }
  rig.wait(1);
  ASSERT_TRUE(rig.passes(kOut, udp_packet(host_number(1001), kServer)));
  EXPECT_EQ(source_of(rig.out), seen[0]);
}

TEST_P(EitherNat, GivesAHostOneAddressOfThePool) {
  NatRig rig(GetParam());
  rig.nat.inputs[0].sources = {kPublic, address("198.18.2.253"), address("198.18.2.252")};
  std::set<uint32_t> used;
  for (uint32_t i = 0; i < 100; i++) {
    ASSERT_TRUE(rig.passes(kOut, udp_packet(host_number(i), kServer)));
    Ipv4 first = source_of(rig.out).host;
    ASSERT_TRUE(rig.passes(kOut, tcp_packet({host_number(i).host, 7}, kStranger, kSyn)));
    EXPECT_EQ(source_of(rig.out).host, first);
    used.insert(first.raw);
  }
  EXPECT_EQ(used.size(), 3);
}

TEST_P(EitherNat, MatchesOnlyFromTheProperSideAndSender) {
  NatRig rig(GetParam(), {20000, 29999}, 1);
  ASSERT_TRUE(rig.passes(kOut, udp_packet(kClient, kServer)));
  End seen = source_of(rig.out);
  EXPECT_EQ(rig.send(kIn, udp_packet(kClient, kServer)), Drop::kNoFlow);
  EXPECT_EQ(rig.send(kIn, udp_packet(kServer, kClient)), Drop::kNoFlow);
  EXPECT_EQ(rig.send(kOut, udp_packet(kServer, seen)), Drop::kTableFull);
  EXPECT_EQ(rig.send(kOut, ip_packet(kClient.host, kServer.host, 47, Buffer(8), 4)), Drop::kUnsupported);
  EXPECT_EQ(rig.passes(kIn, udp_packet(kStranger, seen)), GetParam() == Style::kEndpoint);
}

TEST(EndpointNat, TheEndOfOneConnectionSparesAnotherOnTheSameMapping) {
  for (bool first_ends : {true, false}) {
    NatRig rig(Style::kEndpoint);
    End seen = handshake(rig, kServer);
    EXPECT_EQ(handshake(rig, kStranger), seen);
    hang_up(rig, seen, first_ends ? kServer : kStranger);
    rig.wait(kTimeouts.tcp);
    EXPECT_TRUE(rig.passes(kIn, tcp_packet(first_ends ? kStranger : kServer, seen, kAck)));
  }
}

TEST(EndpointNat, AStrangersResetChangesNothing) {
  NatRig rig(Style::kEndpoint);
  End seen = handshake(rig);
  EXPECT_TRUE(rig.passes(kIn, tcp_packet(kStranger, seen, kRst)));
  EXPECT_TRUE(rig.passes(kOut, tcp_packet(kClient, kStranger, kRst)));
  rig.wait(kTimeouts.tcp);
  EXPECT_TRUE(rig.passes(kIn, tcp_packet(kServer, seen, kAck)));
}

TEST(FlowNat, AMillionFlowsTakeAtMost160BytesEach) {
  constexpr uint32_t kFlows = 1'000'000;
  NatRig rig(Style::kFlow, {1024, 65535}, kFlows);
  rig.head.set_mode(Partition::Mode::kLocal);
  Buffer packet = udp_packet(kClient, kServer);
  for (uint32_t i = 0; i < kFlows; i++) {
    put16(packet, 20, 1024 + i % 1000);
    put16(packet, 22, 1 + i / 1000);
    ASSERT_TRUE(rig.passes(kOut, packet));
  }
  EXPECT_EQ(rig.nat.mappings.size(), kFlows);
  EXPECT_LE(rig.nat.mappings.memory(), size_t{160} * kFlows);
}

}  // namespace
}  // namespace flowkeel::test
