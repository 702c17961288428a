// The parts of a chain node that need no peers: hold queues, links, frames and layouts.
#include "tests/support/fence.hh"
#include "tests/support/random.hh"

#include <flowkeel/chain/hold_queue.hh>
#include <flowkeel/chain/json.hh>
#include <flowkeel/chain/link.hh>

#include <gtest/gtest.h>

#include <deque>

namespace flowkeel::test {
namespace {

using namespace chain;

TEST(HoldQueue, KeepsOrderAndKnowsExactlyWhichFlowsAreInIt) {
  std::vector<Buffer> flows;
  flows.reserve(100);
  for (uint16_t port = 0; port < 100; port++) flows.push_back(udp_packet({{1}, port}, {{2}, 7}));
  Random random(7);
  HoldQueue queue(50);
  std::deque<std::pair<Buffer*, Position>> model;
  for (Position step = 0; step < 50'000; step++) {
    Buffer& flow = flows[random.below(flows.size())];
    Packet packet{&flow, flow.data(), static_cast<uint32_t>(flow.size()), 0};
    if (random.below(4) == 0) {
      bool held = std::ranges::any_of(model, [&](const auto& one) { return one.first == &flow; });
      ASSERT_EQ(queue.holds_flow_of(packet), held) << step;
    }
    if (random.below(2) == 0) {
      ASSERT_EQ(queue.push(packet, step), model.size() < 50);
      if (model.size() < 50) model.emplace_back(&flow, step);
    } else if (!model.empty()) {
      HoldQueue::Held first = queue.pop();
      ASSERT_EQ(first.packet.handle, model.front().first);
      ASSERT_EQ(first.needs, model.front().second);
      model.pop_front();
    }
  }
}

Layout::Node fabric_node(uint8_t number) {
  return {"n" + std::to_string(number), number, {{2, 0, 0, 0, 3, number}, Ipv4::of(0xc6120300 + number)}};
}

Framing::Settings settings_of(uint8_t number, uint16_t mtu = 1500, std::optional<FrameKey> key = {}) {
  return {
      .chain = "edge", .incarnation = number, .address = fabric_node(number).address, .mtu = mtu, .key = key};
}

// One end of a link between nodes 1 and 2.
struct Station : Fabric {
  explicit Station(uint8_t number, uint16_t mtu = 1500, std::optional<FrameKey> key = {})
      : framing(settings_of(number, mtu, key), *this), link(framing, fabric_node(3 - number), 0) {}

  void send_frame(Bytes frame) override { sent.emplace_back(frame.begin(), frame.end()); }

  std::vector<Buffer> take() {
    link.flush();
    return std::exchange(sent, {});
  }

  Buffer heartbeat() {
    link.send_control(Heartbeat{1500, true});
    return take().at(0);
  }

  void receive(const Buffer& bytes) {
    std::optional<Frame> frame = framing.open(fenced(bytes));
    if (!frame || !link.accept(frame->header.sequence)) return;
    for (Reader in(frame->messages); !in.empty();) {
      auto type = in.get<Type>();
      Reader body(in.take(in.get<uint16_t>()));
      Bytes packet;
      if (type == Type::kLog) {
        EXPECT_EQ(codec::read<LogBytes>(body).position, log.size());
        std::ranges::copy(body.rest(), std::back_inserter(log));
      } else if (type == Type::kPacket) {
        auto start = codec::read<PacketStart>(body);
        packet = link.receive_start(start, body.rest());
      } else if (type == Type::kPacketRest) {
        packet = link.receive_rest(body.rest());
      }
      if (!packet.empty()) packets.emplace_back(packet.begin(), packet.end());
    }
  }

  Framing framing;
  Link link;
  std::vector<Buffer> sent;
  std::vector<Buffer> packets;
  Buffer log;
};

TEST(Link, CarriesEveryPacketSizeWithItsLogWithinTheMtu) {
  for (uint16_t mtu : {576, 1500}) {
    Random random(8);
    Station from(1, mtu);
    Station to(2, mtu);
    std::vector<Buffer> packets;
    Buffer log;
    for (size_t size = 20; size <= UINT16_MAX; size += size < 1500 ? 1 : 12807) {
      Buffer record = random.bytes(random.below(size % 50 == 0 ? 4000 : 100));
      from.link.send_log(LogBytes{{}, log.size(), 0}, record);
      log.insert(log.end(), record.begin(), record.end());
      from.link.send_packet({}, packets.emplace_back(random.bytes(size)));
    }
    for (const Buffer& frame : from.take()) {
      ASSERT_LE(frame.size(), ether::kSize + mtu);
      ASSERT_EQ(plain_checksum(Bytes(frame).subspan(ether::kSize, ip::kSize)), 0);
      to.receive(frame);
    }
    EXPECT_EQ(packets.back().size(), UINT16_MAX);
    EXPECT_TRUE(to.packets == packets);
    EXPECT_TRUE(to.log == log);
  }
}

TEST(Link, NeverJoinsPiecesOfDifferentPackets) {
  Random random(9);
  Station from(1);
  Station to(2);
  for (uint8_t fill = 0; fill < 250; fill++) from.link.send_packet({}, Buffer(1500 + fill % 2 * 1500, fill));
  std::vector<Buffer> frames = from.take();
  for (size_t i = 0; i + 1 < frames.size(); i++) {
    if (random.below(10) == 0) std::swap(frames[i], frames[i + 1]);
    for (uint32_t copies = random.below(10) == 0 ? 2 * random.below(2) : 1; copies > 0; copies--) {
      to.receive(frames[i]);
    }
  }
  EXPECT_GT(to.packets.size(), 50);
  EXPECT_LT(to.packets.size(), 250);
  for (const Buffer& packet : to.packets)
    EXPECT_TRUE(packet == Buffer(1500 + packet[0] % 2 * 1500, packet[0]));
  EXPECT_TRUE(std::ranges::adjacent_find(to.packets) == to.packets.end());
}

TEST(Link, UsesJumboFramesOnlyOnceToldTo) {
  Station from(1, 9000);
  from.link.send_jumbo_probe();
  EXPECT_EQ(from.take().at(0).size(), ether::kSize + 9000);
  from.link.send_packet({}, Buffer(1500));
  EXPECT_EQ(from.take().size(), 2);
  from.link.set_mtu(9000);
  for (int i = 0; i < 5; i++) from.link.send_packet({}, Buffer(1500));
  EXPECT_EQ(from.take().size(), 1);
}

TEST(Link, KeepsHeartbeatsOutOfFramesThatCarryLogs) {
  Station from(1);
  from.link.send_control(Heartbeat{});
  from.link.send_log(LogBytes{}, Buffer(8));
  from.link.send_packet({}, Buffer(40));
  from.link.send_control(Heartbeat{});
  Buffer flags;
  for (const Buffer& frame : from.take()) flags.push_back(frame[ether::kSize + ip::kSize + udp::kSize + 1]);
  EXPECT_EQ(flags, (Buffer{0, 1, 0}));
}

TEST(Link, AcceptsEachSequenceNumberOnceWithinItsWindow) {
  Station to(2);
  const std::pair<uint64_t, bool> arrivals[] = {{100, true}, {100, false}, {37, true},   {37, false},
                                                {36, false}, {163, true},  {100, false}, {101, true},
                                                {227, true}, {163, false}, {164, true}};
  for (auto [sequence, accepted] : arrivals) EXPECT_EQ(to.link.accept(sequence), accepted) << sequence;
}

std::string hex_of(Bytes bytes) {
  std::string text;
  for (uint8_t byte : bytes) text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  return text;
}

// Nodes of different builds exchange these during an upgrade. A change needs a new wire version.
TEST(Framing, TheFrameFormatIsFixed) {
  Station from(1);
  from.framing.epoch = 7;
  from.link.send_log(LogBytes{{.function = 2, .term = 5}, 0x1122, 0x1100}, Buffer{0xaa, 0xbb});
  from.link.send_packet({{.function = 2, .term = 5}, Direction::kReverse, 0, 0x1124, {}}, Buffer{0xcc});
  EXPECT_EQ(hex_of(from.take().at(0)),
            "0200000003020200000003010800"                          // Ethernet
            "45000076000040004011a84fc6120301c6120302"              // IPv4
            "1dd81dd800620000"                                      // UDP
            "0101006ad14e8b07000000"                                // version, flags, shard, chain, epoch
            "010000000000000002000000000000000100000000000000"      // from, to, sequence
            "051700020500000022110000000000000011000000000000aabb"  // log
            "0712000205000000010100241100000000000000cc"            // packet
            "62619e72a2a4fcbb");                                    // check value
}

TEST(Framing, RefusesEveryCutOrDamagedFrame) {
  for (auto key : {std::optional<FrameKey>(), std::optional(FrameKey{1})}) {
    Station to(2, 1500, key);
    Buffer frame = Station(1, 1500, key).heartbeat();
    for (size_t size = 0; size < frame.size(); size++) {
      EXPECT_FALSE(to.framing.open(fenced(Bytes(frame).first(size)))) << size;
    }
    EXPECT_GT(to.framing.counters.malformed, 0);
    for (size_t bit = 8 * (ether::kSize + ip::kSize + udp::kSize); bit < 8 * frame.size(); bit++) {
      Buffer damaged = frame;
      damaged[bit / 8] ^= 1 << bit % 8;
      EXPECT_FALSE(to.framing.open(fenced(damaged))) << bit;
    }
    frame.resize(frame.size() + 4);  // a trailer
    EXPECT_TRUE(to.framing.open(frame));
    EXPECT_EQ(to.framing.counters.received, 1);
  }
}

TEST(Framing, RefusesOtherKeysChainsAndIncarnations) {
  Station to(2, 1500, FrameKey{1});
  EXPECT_FALSE(to.framing.open(Station(1, 1500, FrameKey{2}).heartbeat()));
  EXPECT_FALSE(to.framing.open(Station(1).heartbeat()));
  EXPECT_EQ(to.framing.counters.bad_check, 2);
  EXPECT_FALSE(Station(2).framing.open(Station(1, 1500, FrameKey{1}).heartbeat()));
  for (auto [chain, incarnation] : {std::pair{"core", 2U}, {"edge", 9U}}) {
    Framing::Settings settings = settings_of(2);
    settings.chain = chain;
    settings.incarnation = incarnation;
    Framing other(settings, to);
    EXPECT_FALSE(other.open(Station(1).heartbeat()));
    EXPECT_EQ(other.counters.foreign, 1);
  }
}

const std::string kLayoutText = R"({"version": 1, "epoch": 7, "min_replicas": 1,
  "nodes": [{"name": "n1", "incarnation": "f1", "ether": "02:00:00:00:03:01", "ip": "198.18.3.1"},
            {"name": "n2", "incarnation": "f2", "ether": "02:00:00:00:03:02", "ip": "198.18.3.2"}],
  "functions": [{"name": "fw", "head": "n1", "term": 3, "fresh": true,
                 "replicas": [], "learners": [{"node": "n2", "since": 5}]}]})";

std::string layout_fault(const std::string& text) {
  Layout layout;
  std::string fault = parse_layout(text, layout);
  return fault.empty() ? layout.check({"fw"}) : fault;
}

TEST(Layout, IsReadFromJson) {
  Layout layout;
  ASSERT_EQ(parse_layout(kLayoutText, layout), "");
  EXPECT_EQ(layout.check({"fw"}), "");
  EXPECT_EQ(layout.epoch, 7);
  EXPECT_EQ(layout.min_replicas, 1);
  EXPECT_EQ(layout.node("n2")->incarnation, 0xf2);
  EXPECT_EQ(layout.node("n2")->address.ip, address("198.18.3.2"));
  EXPECT_EQ(layout.groups.at(0).member("n2")->since, 5);
  EXPECT_TRUE(layout.groups.at(0).member("n2")->learner);
}

TEST(Layout, LeavesFunctionsOutOnlyIfItNumbersItsStreams) {
  Layout layout;
  ASSERT_EQ(parse_layout(kLayoutText, layout), "");
  EXPECT_NE(layout.check({"mon", "fw"}), "");
  layout.groups[0].stream = 1;
  EXPECT_EQ(layout.check({"mon", "fw", "nat"}), "");
  layout.groups.push_back(layout.groups[0]);
  layout.groups[1].function = "nat";
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "stream", layout.check({"mon", "fw", "nat"}));
  layout.groups[1].stream = 0;
  EXPECT_EQ(layout.check({"mon", "fw", "nat"}), "");
  EXPECT_NE(layout.check({"nat", "fw"}), "");
  layout.groups[1].stream = 32;
  EXPECT_NE(layout.check({"fw", "nat"}), "");
}

TEST(Layout, AnErrorNamesItsCause) {
  const std::array<std::string, 3> edits[] = {{R"("version": 1)", R"("version": 2)", "version 1"},
                                              {R"("epoch": 7)", R"("epoch": 0)", "start at 1"},
                                              {R"("epoch": 7)", R"("epoch": -7)", "'epoch'"},
                                              {R"("epoch": 7)", R"("epoch": 7.5)", "'epoch'"},
                                              {R"("epoch": 7)", R"("epoch": 4294967303)", "'epoch'"},
                                              {R"("term": 3,)", "", "'term'"},
                                              {R"("term": 3)", R"("term": 8)", "term"},
                                              {"f2", "xy", "'incarnation'"},
                                              {"f2", "f1", "shares its incarnation"},
                                              {"03:02", "03", "'ether'"},
                                              {"198.18.3.2", "::1", "'ip'"},
                                              {R"("name": "n2")", R"("name": "n1")", "listed twice"},
                                              {R"("head": "n1")", R"("head": "n9")", "'n9'"},
                                              {R"("node": "n2")", R"("node": "n9")", "'n9'"},
                                              {R"("node": "n2")", R"("node": "n1")", "twice"},
                                              {"true", R"(false, "from": "n2")", "hands over"},
                                              {"fw", "nat", "not those of this graph"}};
  for (const auto& [before, after, cause] : edits) {
    std::string text = kLayoutText;
    text.replace(text.find(before), before.size(), after);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, cause, layout_fault(text));
  }
  for (size_t size = 0; size < kLayoutText.size(); size++)
    EXPECT_NE(layout_fault(kLayoutText.substr(0, size)), "");
  EXPECT_NE(layout_fault(std::string(100'000, '[') + std::string(100'000, ']')), "");
}

}  // namespace
}  // namespace flowkeel::test
