#include "tests/support/tcp_rig.hh"

namespace flowkeel::test {
namespace {

using Log = std::vector<std::string>;
constexpr tcp::Side kOpener = tcp::kClient, kListener = tcp::kServer;

tcp::Events::Handler note(Log& log, const char* word) {
  return [&log, word](tcp::Stream&) { log.emplace_back(word); };
}

tcp::Events::Filter begins_with(uint8_t letter, int* calls = nullptr) {
  return [=](tcp::Stream& stream) {
    if (calls != nullptr) ++*calls;
    return !stream.segment().payload.empty() && stream.segment().payload[0] == letter;
  };
}

TEST(FlowEvents, BothEndpointsGoThroughTheStatesOfTheRfc) {
  TcpRig rig;
  std::array<std::string, 2> phases;
  tcp::Ending ending = tcp::Ending::kNone;
  rig.events.on(tcp::kStateChange, [&](tcp::Stream& stream) {
    phases[stream.side()] += std::string(" ") + name(stream.end(stream.side()).phase);
  });
  rig.events.on(tcp::kEnd, [&](tcp::Stream& stream) { ending = stream.connection().ending; });
  rig.open();
  rig.send(kOpener, 0, {}, kFinAck);
  rig.acked[kListener] = 1;
  rig.send(kListener, 0);
  rig.send(kListener, 0, {}, kFinAck);
  rig.acked[kOpener] = 1;
  EXPECT_EQ(ending, tcp::Ending::kNone);
  rig.send(kOpener, 1);
  EXPECT_EQ(phases[kOpener], " SYN-SENT ESTABLISHED FIN-WAIT-1 FIN-WAIT-2 TIME-WAIT");
  EXPECT_EQ(phases[kListener], " SYN-RECEIVED ESTABLISHED CLOSE-WAIT LAST-ACK CLOSED");
  EXPECT_EQ(ending, tcp::Ending::kClosed);
}

TEST(FlowEvents, AConnectionStartsAndEndsOnceHoweverItEnds) {
  for (const bool idle : {false, true}) {
    TcpRig rig;
    Log log;
    rig.events.on(tcp::kStart, note(log, "start"));
    rig.events.on(tcp::kNewData, note(log, "data"));
    rig.events.on(tcp::kRetransmission, note(log, "again"));
    rig.events.on(tcp::kEnd, note(log, "end"));
    rig.open();
    for (const int offset : {0, 0, 4, 2}) rig.send(kOpener, offset, "ab");
    rig.send(kOpener, 90'000, {}, kRst);
    EXPECT_EQ(log, (Log{"start", "data", "again", "data"}));
    idle ? rig.head.set_time(rig.head.now() + kTimeouts.tcp + 1) : void(rig.send(kOpener, 6, {}, kRst));
    rig.send(kOpener, 6, {}, kRst);
    EXPECT_EQ(log, (Log{"start", "data", "again", "data", "end"}));
    EXPECT_EQ(rig.own.buffered(), 0U);
  }
}

TEST(FlowEvents, NestedFiltersRunOnceAndOnlyForAHandler) {
  TcpRig rig;
  Log log;
  int shared = 0;
  int unused = 0;
  const tcp::Event outer = rig.events.define(tcp::kSent, begins_with('a', &shared));
  rig.events.define(outer, begins_with('a', &unused));
  rig.events.on(rig.events.define(outer, [](tcp::Stream& stream) { return stream.offset() > 0; }),
                note(log, "inner"));
  rig.events.on(outer, note(log, "outer"));
  rig.open();
  shared = 0;
  for (auto [offset, text] : {std::pair{0, "a"}, {1, "b"}, {2, "a"}}) rig.send(kOpener, offset, text);
  EXPECT_EQ(log, (Log{"outer", "outer", "inner"}));
  EXPECT_EQ(std::pair(shared, unused), std::pair(3, 0));
}

TEST(FlowEvents, ConnectionsWithEqualSubscriptionsShareAPlanAndKeepThemInAFailover) {
  TcpRig rig;
  std::vector<uint32_t> counts;
  const tcp::Subscription extra = rig.events.offer(tcp::kNewData, [&](tcp::Stream& stream) {
    counts.push_back(++*static_cast<uint32_t*>(stream.context()));
  });
  rig.events.on(rig.events.define(tcp::kSent, begins_with('+')),
                [&](tcp::Stream& stream) { stream.subscribe(extra); });
  rig.events.on(rig.events.define(tcp::kSent, begins_with('-')),
                [&](tcp::Stream& stream) { stream.unsubscribe(extra); });
  for (uint16_t port = 1; port <= 6; port++) {
    rig.key = mapped(key_of({kClient.host, port}, kServer, ip::kTcp));
    rig.open();
    rig.send(kOpener, 0, port % 2 == 0 ? "+" : ".");
  }
  EXPECT_EQ(rig.own.plans(), 2U);
  rig.fail_over();
  for (auto [offset, text] : {std::pair{1, "."}, {2, "-"}, {3, "."}}) rig.send(kOpener, offset, text);
  EXPECT_EQ(counts, (std::vector<uint32_t>{1, 1, 1, 2}));
}

TEST(FlowEvents, FiltersChooseConnectionsOrphansAndRawPackets) {
  TcpRig rig;
  Log log;
  EXPECT_EQ(rig.settings.syn_filter.compile("dst port 81"), "");
  EXPECT_EQ(rig.settings.orphan_filter.compile("tcp[tcpflags] & tcp-fin != 0"), "");
  EXPECT_EQ(rig.settings.raw_filter.compile("udp"), "");
  rig.events.on(tcp::kNewData, note(log, "data"));
  rig.events.on(tcp::kOrphan, note(log, "orphan"));
  rig.events.on(tcp::kRaw, note(log, "raw"));
  rig.send(kOpener, 0, "x");
  rig.send(kOpener, 0, "x", kFinAck);
  rig.take(kOpener, udp_packet(kClient, kServer));
  for (const End& server : {kServer, kStranger}) {
    rig.key = mapped(key_of(kClient, server, ip::kTcp));
    rig.open();
    rig.send(kOpener, 0, "x");
  }
  EXPECT_EQ(log, (Log{"orphan", "raw", "data"}));
}

TEST(FlowEvents, HandlersRewriteDropAndReset) {
  TcpRig rig;
  rig.collect();
  rig.events.on(rig.events.define(tcp::kSent, begins_with('w')), [](tcp::Stream& stream) {
    const std::array<uint8_t, 3> bytes = {'n', 'e', 'w'};
    EXPECT_FALSE(stream.rewrite(0, 1, bytes));
    EXPECT_TRUE(stream.rewrite(stream.packet().size() - 1, 1, bytes));
  });
  rig.events.on(rig.events.define(tcp::kSent, begins_with('d')), [](tcp::Stream& stream) { stream.drop(); });
  rig.events.on(rig.events.define(tcp::kSent, begins_with('r')), [](tcp::Stream& stream) { stream.reset(); });
  rig.open();
  EXPECT_EQ(rig.send(kOpener, 0, "w?"), Drop::kNone);
  EXPECT_EQ(payload_of(rig.out), "wnew");
  EXPECT_EQ(rig.send(kOpener, 2, "d"), Drop::kPolicy);
  EXPECT_EQ(rig.send(kOpener, 2, "r"), Drop::kRejected);
  EXPECT_EQ(rig.read[kOpener], "w?");
  std::array<int, 2> resets{};
  for (const auto& [port, packet] : rig.own.outbox)
    resets[index(port)] += packet[ip::kSize + tcp::kFlags] & kRst;
  EXPECT_TRUE(resets[0] != 0 && resets[1] != 0);
  EXPECT_EQ(rig.send(kListener, 0, "x"), Drop::kRejected);
}

}  // namespace
}  // namespace flowkeel::test
