// Rules at work on connections: states, counters, limits, timeouts, rejection and reloads.
#include "tests/support/conversation.hh"
#include "tests/support/random.hh"

namespace flowkeel::test {
namespace {

const End6 kClient6{address6("fd00:1::1"), 5000}, kServer6{address6("fd00:2::1"), 80};

// Says what each packet is to the rules.
struct StateRig : FirewallRig {
  static constexpr const char* kKinds[] = {"new original",     "established original", "established reply",
                                           "related original", "related reply",        "invalid",
                                           "untracked"};

  explicit StateRig(const std::string& more = "") : FirewallRig(rules(more)) {}
  static std::string rules(const std::string& more) {
    std::string text = "option every-packet\n";
    for (const char* kind : kKinds) text.append("count state ").append(kind).append("\n");
    return text + more + "\naccept";
  }
  std::string kind(Direction direction, const Buffer& packet) {
    send(direction, packet);
    for (uint32_t i = 0; i < counts.size(); i++) {
      if (std::exchange(counts[i], packets_of(i + 1)) != packets_of(i + 1)) return kKinds[i];
    }
    return "nothing";
  }

  std::array<uint64_t, 7> counts{};
};

TEST(Tracking, StatesAreThoseOfLinux) {
  StateRig rig;
  Buffer query = udp_packet(kClient, kServer), answer = udp_packet(kServer, kClient);
  auto icmp = [](Direction way, uint8_t type, const Buffer& body = {7}) {
    return way == kOut ? icmp_packet(kClient.host, kServer.host, type, 9, body)
                       : icmp_packet(kServer.host, kClient.host, type, 9, body);
  };
  const std::tuple<Direction, Buffer, const char*> steps[] = {
      {kIn, error_packet(kRouter, query), "invalid"},
      {kOut, query, "new original"},
      {kIn, error_packet(kRouter, query, 20), "invalid"},
      {kIn, error_packet(kServer6.host, udp_packet(kClient6, kServer6), 30), "invalid"},
      {kIn, error_packet(kRouter, query), "related reply"},
      {kIn, icmp(kIn, icmp::kRedirect, query), "related reply"},
      {kOut, query, "new original"},
      {kIn, answer, "established reply"},
      {kIn, answer, "established reply"},
      {kOut, query, "established original"},
      {kOut, error_packet(kClient.host, answer), "related original"},
      {kIn, icmp(kIn, icmp::kEchoReply), "invalid"},
      {kOut, icmp(kOut, icmp::kEcho), "new original"},
      {kIn, icmp(kIn, 14), "invalid"},
      {kOut, icmp(kOut, 13), "new original"},
      {kIn, icmp(kIn, 14), "established reply"},
      {kIn, icmp(kIn, icmp::kEchoReply), "established reply"},
      {kOut, icmp(kOut, icmp::kEcho), "established original"},
      {kOut, icmp(kOut, 9), "invalid"},
      {kOut, tcp_packet(kClient, kServer, kAck), "invalid"},
      {kOut, tcp_packet(kClient, kServer, kSyn), "new original"},
      {kOut, tcp_packet(kClient, kServer, kSyn), "new original"},
      {kIn, tcp_packet(kServer, kClient, kSyn | kAck), "established reply"},
      {kOut, tcp_packet(kClient, kServer, kAck), "established original"},
      {kIn, tcp_packet(kServer, kClient, kSyn), "invalid"},
      {kIn, tcp_packet(kServer, kClient, kRst), "established reply"},
      {kIn, tcp_packet(kServer, kClient, kSyn), "new original"},
      {kOut, icmp_packet(kClient6.host, kServer6.host, 135, 0), "untracked"},
      {kOut, icmp_packet(kClient6.host, kServer6.host, 200, 0), "invalid"},
      {kOut, icmp_packet(kClient6.host, kServer6.host, icmp6::kEcho, 0), "new original"},
      {kIn, error_packet(kServer6.host, icmp_packet(kClient6.host, kServer6.host, icmp6::kEcho, 0)),
       "related reply"},
      {kIn, icmp_packet(kServer6.host, kClient6.host, icmp6::kEchoReply, 0), "established reply"}};
  for (const auto& step : steps) {
    EXPECT_EQ(rig.kind(std::get<0>(step), std::get<1>(step)), std::get<2>(step)) << &step - steps;
  }
}

TEST(Tracking, OnlyAnAcceptedPacketMakesAnEntryAndAnAckOnlyWithPickup) {
  StateRig rig("option pickup\ndrop udp outbound");
  EXPECT_EQ(rig.kind(kOut, udp_packet(kClient, kServer)), "new original");
  EXPECT_EQ(rig.kind(kIn, udp_packet(kServer, kClient)), "new original");
  EXPECT_EQ(rig.kind(kOut, tcp_packet(kClient, kServer, kFinAck)), "invalid");
  EXPECT_EQ(rig.kind(kOut, tcp_packet(kClient, kServer, kAck)), "new original");
  EXPECT_EQ(rig.kind(kIn, numbered(tcp_packet(kServer, kClient, kAck), 1 << 30, 1 << 29, 0)),
            "established reply");
}

TEST(EveryPacket, ARememberedVerdictIsNeverUsedForAPacketThatRulesCanTellApart) {
  const std::tuple<const char*, uint8_t, size_t> cases[] = {
      {"drop length 500-600", kAck, 500},
      {"drop tcp flags psh/psh", kAck | 8, 0},
      {"drop tcp flags ece/ece", kAck | 0x40, 0},
      {"drop inbound limit over 1/day burst 4", kAck, 0}};
  for (const auto& [rule, flags, size] : cases) {
    FirewallRig rig("option every-packet\n" + std::string(rule) + "\naccept");
    Conversation talk(rig);
    ASSERT_TRUE(talk.open() && talk.exchange() && talk.exchange() && talk.exchange()) << rule;
    EXPECT_EQ(talk.forge(kIn, flags, {}, size), Drop::kPolicy) << rule;
  }
}

TEST(EveryPacket, AnEstablishedFlowIsCountedByEveryRuleOnItsWay) {
  FirewallRig rig(
      "option every-packet\ndrop udp ttl 1\njump c\nstage last\naccept inbound\naccept\n"
      "chain c\ncount state established\naccept");
  Conversation talk(rig);
  ASSERT_TRUE(talk.open() && talk.exchange() && talk.exchange());
  uint32_t rule = 0;
  for (uint64_t packets : {0, 9, 3, 6, 8, 9}) EXPECT_EQ(rig.packets_of(++rule), packets) << rule;
  rig.filter.connections.for_each([](const auto& connection) { EXPECT_NE(connection.trails[1], 0); });
}

TEST(Counters, AConnectionCountsForTheRulesThatLetItInAndUnchangedRulesKeepTheirCounts) {
  FirewallRig rig("count tcp\ndrop udp\naccept");
  Conversation talk(rig);
  ASSERT_TRUE(talk.open());
  rig.send(kOut, udp_packet(kClient, kServer));
  rig.reload("drop icmp\naccept tcp\ndrop udp\ncount tcp\naccept");
  ASSERT_TRUE(talk.exchange());
  rig.reload("ACCEPT  tcp\naccept\ncount tcp\ndrop icmp\ndrop udp to port 9");
  uint32_t rule = 0;
  for (uint64_t packets : {3, 3, 3, 0, 0}) EXPECT_EQ(rig.packets_of(++rule), packets) << rule;
  EXPECT_EQ(rig.current.regime()->total(0).second, 3 * 40 + 1100);
}

// A batch of new connections takes another way through a large policy than one packet does.
TEST(Counters, ABatchIsJudgedAsItsPacketsWouldBeSingly) {
  std::string rules =
      "option every-packet\nmark 1 udp ttl 64 from port 0-9\ndrop marked 1\naccept state established\n";
  for (int port = 0; port < 1000; port++) {
    rules += (port % 3 == 0 ? "drop" : "accept") + std::string(" protocol 6,17 to port ") +
             std::to_string(port) + "\n";
  }
  FirewallRig singly(rules), batched(rules);
  Random random(5);
  for (int round = 0; round < 100; round++) {
    Direction way = round % 4 == 3 ? kIn : kOut;
    std::array<Buffer, kBatch> packets;
    std::array<Work, kBatch> batch{};
    for (size_t i = 0; i < kBatch; i++) {
      uint16_t from = random.below(30), to = random.below(round % 2 == 0 ? 1100 : 30);
      End ends[] = {{kClient.host, from}, {kServer.host, to}};
      packets[i] = random.below(8) == 0   ? udp_packet(End6{kClient6.host, from}, End6{kServer6.host, to})
                   : random.below(2) == 0 ? udp_packet(ends[index(way)], ends[1 - index(way)])
                                          : tcp_packet(ends[0], ends[1], kSyn);
      batch[i].ip = packets[i].data();
      batch[i].size = packets[i].size();
    }
    batched.process(way, batch);
    for (size_t i = 0; i < kBatch; i++) ASSERT_EQ(batch[i].drop, singly.send(way, packets[i])) << round;
  }
  EXPECT_EQ(batched.current.regime()->counters(1), singly.current.regime()->counters(1));
  EXPECT_GT(batched.packets_of(2) * batched.packets_of(3) * batched.packets_of(5), 0);
}

TEST(Limits, AllowABurstAndThenTheRate) {
  FirewallRig rig("accept udp limit 10/second burst 3");
  uint16_t port = 0;
  auto admitted = [&] {
    int count = 0;
    for (int i = 0; i < 20; i++)
      count += rig.passes(kOut, udp_packet({kClient.host, ++port}, kServer)) ? 1 : 0;
    return count;
  };
  EXPECT_EQ(admitted(), 3);
  rig.wait(250);
  EXPECT_EQ(admitted(), 2);
  rig.wait(60'000);
  EXPECT_EQ(admitted(), 3);
}

TEST(Timeouts, ARulesOwnAppliesOnceTheConnectionIsEstablished) {
  FirewallRig rig("accept tcp timeout 10\naccept udp timeout 1000");
  Conversation talk(rig);
  ASSERT_TRUE(talk.say(kOut, kSyn) && rig.passes(kOut, udp_packet(kClient, kServer)));
  rig.wait(60'000);
  ASSERT_TRUE(talk.say(kIn, kSyn | kAck) && talk.say(kOut, kAck) &&
              rig.passes(kIn, udp_packet(kServer, kClient)));
  rig.wait(10'000);
  EXPECT_TRUE(talk.exchange());
  rig.wait(10'001);
  EXPECT_EQ(talk.forge(kOut, kAck, {}), Drop::kNoFlow);
  rig.wait(900'000);
  EXPECT_NE(rig.filter.connections.peek(key_of(kClient, kServer, ip::kUdp)), nullptr);
}

TEST(Reject, AnswersWithinItsRateAndNeverAnErrorOrAReset) {
  FirewallRig rig("option every-packet\nreject with admin-prohibited inbound\nreject");
  auto answer = [&](Direction direction, const Buffer& packet) {
    EXPECT_EQ(rig.send(direction, packet), Drop::kRejected);
    return rig.filter.answers.empty() ? Buffer() : rig.filter.answers[0].datagram;
  };
  Buffer reset = answer(kOut, tcp_packet(kClient, kServer, kSyn));
  EXPECT_EQ(source_of(reset), kServer);
  EXPECT_EQ(reset.at(33), kRst | kAck);
  EXPECT_EQ(answer(kOut, udp_packet(kClient, kServer)).at(21), 3);
  EXPECT_EQ(answer(kOut, udp_packet(kClient6, kServer6)).at(41), 4);
  EXPECT_EQ(answer(kIn, tcp_packet(kServer, kClient, kSyn)).at(21), 13);
  EXPECT_EQ(answer(kIn, tcp_packet(kServer6, kClient6, kSyn)).at(41), 1);
  EXPECT_TRUE(answer(kIn, tcp_packet(kServer, kClient, kRst)).empty());
  EXPECT_TRUE(answer(kIn, error_packet(kRouter, udp_packet(kClient, kServer))).empty());
  EXPECT_TRUE(answer(kOut, udp_packet(kClient, {address("224.0.0.251"), 5353})).empty());

  rig.wait(1000);
  int answered = 0;
  for (int i = 0; i < 500; i++) answered += answer(kOut, udp_packet(kClient, kServer)).empty() ? 0 : 1;
  EXPECT_EQ(answered, 100);
}

TEST(Reload, EndsWhatTheNewPolicyForbidsAlsoOnTheNextHead) {
  const char* before = "accept outbound";
  const char* after = "reject tcp to port 80\naccept outbound ttl 64 limit 1/day burst 1";
  for (bool fails_over : {false, true}) {
    FirewallRig first(before), second(before);
    Conversation talk(first);
    ASSERT_TRUE(talk.open() && first.passes(kOut, udp_packet(kClient, kServer)));
    ASSERT_TRUE(first.passes(kOut, udp_packet(kClient6, kServer6)));
    first.reload(after);
    second.reload(after);
    if (fails_over) fail_over(first, *(talk.rig = &second));
    EXPECT_EQ(talk.forge(kIn, kAck, {}), Drop::kRejected);
    EXPECT_EQ(talk.forge(kOut, kAck, {}), Drop::kNoFlow);
    EXPECT_TRUE(talk.rig->passes(kIn, udp_packet(kServer, kClient)));
    EXPECT_TRUE(talk.rig->passes(kIn, udp_packet(kServer6, kClient6)));
  }
}

TEST(Reload, GivesOpenConnectionsTheNewTimeout) {
  FirewallRig rig;
  Conversation talk(rig);
  ASSERT_TRUE(talk.open());
  rig.reload("accept timeout 5");
  ASSERT_TRUE(talk.exchange());
  rig.wait(5001);
  EXPECT_FALSE(talk.exchange());
}

// The backup has other rules, settings and windows than the master had.
TEST(Replay, RepeatsEveryVerdictAndEveryWrite) {
  FirewallRig master("reject udp to port 3\naccept outbound limit 20/second timeout 9", 16),
      backup("drop", 16);
  backup.settings.strict = false;
  backup.reload("option every-packet\ndrop");
  master.head.make_repeatable();
  backup.head.make_repeatable();
  Journal recorder, player;
  player.start_replaying(0);
  Random random(3);
  std::set<Drop> seen;
  for (int round = 0; round < 5000; round++) {
    if (round == 2500) master.reload("drop tcp to port 1\naccept");
    End ends[] = {kClient, {kServer.host, static_cast<uint16_t>(random.below(20))}};
    uint32_t way = random.below(2);
    uint8_t flags = std::array<uint8_t, 6>{kSyn, kSyn | kAck, kAck, kAck, kFinAck, kRst}[random.below(6)];
    Buffer packet = random.below(3) == 0 ? udp_packet(ends[way], ends[1 - way])
                                         : numbered(tcp_packet(ends[way], ends[1 - way], flags),
                                                    random.below(8) == 0 ? 1 << 30 : 0, 0, 100);
    Millis pause = random.below(100);
    master.wait(pause);
    backup.wait(pause);
    recorder.begin_record();
    current_journal = &recorder;
    Drop drop = master.send(Direction(way), packet);
    player.begin_replay({}, recorder.values());
    current_journal = &player;
    Drop replayed = backup.send(Direction(way), packet);
    current_journal = nullptr;
    ASSERT_EQ(replayed, drop);
    ASSERT_TRUE(player.end_replay(0));
    ASSERT_EQ(backup.filter.answers.size(), master.filter.answers.size());
    ASSERT_EQ(backup.head.hash(), master.head.hash());
    seen.insert(drop);
  }
  EXPECT_EQ(seen.size(), 7);
  EXPECT_GT(backup.filter.evictions, 0);
}

}  // namespace
}  // namespace flowkeel::test
