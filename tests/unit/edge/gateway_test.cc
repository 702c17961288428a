// The virtual router interface at each end of a chain, with IPv4 alone.
#include "tests/unit/edge/gateway_rig.hh"

namespace flowkeel::test {
namespace {

class GatewayTest : public GatewayRig {
 protected:
  GatewayTest() : GatewayRig(settings()) {}

  static Gateway::Settings settings() {
    Gateway::Settings settings;
    settings.ipv4.addresses = {{kOwn, 24}};
    settings.ipv4.routes = {{*parse_prefix("198.19.0.0/16"), kNear.host},
                            {*parse_prefix("198.19.7.0/24"), address("198.18.1.7")}};
    settings.mtu = 1000;
    return settings;
  }
};
INSTANTIATE_TEST_SUITE_P(Vlan, GatewayTest, testing::Values(0, 100));

TEST_P(GatewayTest, AnswersArpForItsOwnAddressOnly) {
  receive(arp(1, kHostMac, kNear.host, kBroadcastMac, address("198.18.1.253")));
  EXPECT_EQ(gateway.neighbours(), 0);
  receive(arp(1, kHostMac, kNear.host, kBroadcastMac, kOwn));
  receive(arp(1, kHostMac, {}, kBroadcastMac, kOwn));  // a probe (RFC 5227)
  receive(request_for(kOwn));                          // another node's announcement
  EXPECT_EQ(take(), (Frames{arp(2, kVirtualMac, kOwn, kHostMac, kNear.host),
                            arp(2, kVirtualMac, kOwn, kHostMac, {})}));
  EXPECT_EQ(gateway.neighbours(), 1);
}

TEST_P(GatewayTest, SendersFromOtherSubnetsCannotFillTheCache) {
  receive(arp(1, kHostMac, kFar.host, kBroadcastMac, kOwn));
  EXPECT_EQ(take().size(), 1);
  EXPECT_EQ(gateway.neighbours(), 0);
}

TEST_P(GatewayTest, HoldsPacketsInOrderUntilArpAnswers) {
  Frames packets = {udp_packet(kFar, kNear, {1}), udp_packet(kFar, kNear, {2})};
  for (const Buffer& packet : packets) transmit(packet);
  EXPECT_EQ(take(), Frames{request_for(kNear.host)});
  introduce_host();
  EXPECT_EQ(take_packets(), packets);
}

TEST_P(GatewayTest, BoundsWhatWaitsAndGivesUpAfterFiveRequests) {
  Buffer packet = udp_packet(kFar, kNear, Buffer(972));
  for (int i = 0; i < 2000; i++) transmit(packet);
  EXPECT_GT(gateway.drops[Drop::kNoNeighbour], 900);
  EXPECT_EQ(run_for(3000, request_for(kNear.host)), 5);
  EXPECT_EQ(gateway.drops.report(), "no_neighbour 2000\n");
  EXPECT_EQ(gateway.neighbours(), 0);
}

TEST_P(GatewayTest, RefreshesNeighboursInUseAndForgetsTheRest) {
  Buffer packet = udp_packet(kFar, kNear);
  introduce_host(Mac{2, 9});
  transmit(packet);
  EXPECT_EQ(run_for(30'000, request_for(kNear.host)), 1);
  receive(arp(1, kHostMac, kNear.host, kBroadcastMac, kNear.host));  // it announces a new address
  transmit(packet);
  EXPECT_EQ(take_packets(), Frames{packet});
  introduce_host();
  EXPECT_EQ(run_for(31'000, request_for(kNear.host)), 0);
  EXPECT_EQ(gateway.neighbours(), 0);
}

TEST_P(GatewayTest, RoutesByTheLongestPrefix) {
  for (const char* to : {"198.19.7.1", "198.19.8.1", "198.18.9.1", "198.18.1.254"}) {
    transmit(udp_packet(kNear, {address(to), 1}));
  }
  EXPECT_EQ(take(), (Frames{request_for(address("198.18.1.7")), request_for(kNear.host)}));
  EXPECT_EQ(gateway.drops.report(), "no_route 2\n");
}

TEST_P(GatewayTest, LowersTheTtlAndTrimsPadding) {
  Random random(10);
  for (int round = 0; round < 5000; round++) {
    Buffer packet = with_options(udp_packet(kNear, kFar), random.bytes(4 * random.below(3)));
    uint8_t ttl = 2 + random.below(254);
    ASSERT_EQ(receive(arriving(with_ttl(packet, ttl))), with_ttl(packet, ttl - 1));
  }
}

TEST_P(GatewayTest, IgnoresFramesForOtherStationsAndVlans) {
  EXPECT_EQ(receive(framed(kPhysicalMac, kHostMac, 0x0800, udp_packet(kNear, kFar))), Buffer{});
  for (Buffer frame :
       {arriving(udp_packet(kNear, kFar)), arp(1, kHostMac, kNear.host, kBroadcastMac, kOwn)}) {
    if (GetParam() == 0) frame.insert(frame.begin() + 12, {0x81, 0, 0, 0});
    frame[15] = 101;
    EXPECT_EQ(receive(frame), Buffer{});
  }
  EXPECT_EQ(take(), Frames{});
}

TEST_P(GatewayTest, AnswersPingsAndKeepsOtherPacketsForItselfOutOnlyIfAsked) {
  introduce_host();
  EXPECT_EQ(receive(arriving(icmp_packet(kNear.host, kOwn, icmp::kEcho, 5))), Buffer{});
  Buffer reply = icmp_packet(kOwn, kNear.host, icmp::kEchoReply, 5);
  EXPECT_EQ(take_packets(), Frames{with_fragment_field(reply, ip::kDontFragment)});
  for (bool passes : {true, false}) {
    gateway.passes_own = passes;
    EXPECT_EQ(receive(arriving(udp_packet(kNear, {kOwn, 1}))).empty(), !passes);
    EXPECT_EQ(receive(arriving(icmp_packet(kNear.host, kOwn, icmp::kEchoReply, 5))).empty(), !passes);
  }
}

TEST_P(GatewayTest, ReportsAnExpiredTtlAtALimitedRateAndNeverAboutAnError) {
  introduce_host();
  Buffer packet = with_ttl(udp_packet(kNear, kFar, Buffer(900)), 1);
  for (int i = 0; i < 100; i++) {
    receive(arriving(with_ttl(error_packet(kNear.host, udp_packet(kFar, kNear)), 1)));
    receive(arriving(with_fragment_field(packet, 1)));
  }
  EXPECT_EQ(take(), Frames{});
  for (int i = 0; i < 100; i++) EXPECT_EQ(receive(arriving(packet)), Buffer{});
  Buffer error =
      icmp_packet(kOwn, kNear.host, icmp::kTimeExceeded, 0, {packet.begin(), packet.begin() + 548});
  Frames errors = take_packets();
  ASSERT_EQ(errors.size(), 50);
  EXPECT_EQ(errors[0], with_fragment_field(error, ip::kDontFragment));
  EXPECT_EQ(gateway.drops.report(), "ttl_expired 300\n");
}

TEST_P(GatewayTest, RefusesWhatWillNotFitTheOtherSide) {
  introduce_host();
  gateway.onward_mtu = 600;
  EXPECT_EQ(receive(arriving(udp_packet(kNear, kFar, Buffer(573)))).size(), 601);
  for (size_t payload : {572, 573}) {
    Buffer packet = with_fragment_field(udp_packet(kNear, kFar, Buffer(payload)), ip::kDontFragment);
    EXPECT_EQ(receive(arriving(packet)).empty(), payload == 573);
  }
  Buffer error = take_packets().at(0);
  EXPECT_TRUE(checksums_hold(error));
  EXPECT_EQ(error[20] << 8 | error[21], 0x0304);
  EXPECT_EQ(load<Be16>(&error[26]).value(), 600);
}

TEST_P(GatewayTest, FragmentsAddUpToThePacket) {
  introduce_host();
  Random random(11);
  // Router alert is copied to every fragment; no-operation and record route are not.
  const Buffer options = {1, 7, 3, 4, 0x94, 4, 0, 0};
  for (size_t size = 965; size < 3100; size += 7) {
    unsigned field = size % 2 == 0 ? 0 : ip::kMoreFragments | 100;
    Buffer packet = with_options(udp_packet(kFar, kNear, random.bytes(size)), options);
    transmit(with_fragment_field(packet, field));
    Buffer joined;
    Frames pieces = take_packets();
    for (const Buffer& piece : pieces) {
      auto payload = piece.begin() + header_length(piece);
      ASSERT_LE(piece.size(), 1000);
      ASSERT_EQ(piece, resealed(piece));
      ASSERT_EQ(Buffer(piece.begin() + 20, payload), joined.empty() ? options : (Buffer{0x94, 4, 0, 0}));
      ASSERT_EQ(ip::fragment_field(piece.data()),
                (field + joined.size() / 8) | (&piece == &pieces.back() ? 0 : ip::kMoreFragments));
      joined.insert(joined.end(), payload, piece.end());
    }
    ASSERT_EQ(joined, Buffer(packet.begin() + 28, packet.end()));
  }
  transmit(with_fragment_field(udp_packet(kFar, kNear, Buffer(973)), ip::kDontFragment));
  EXPECT_EQ(gateway.drops.report(), "too_big 1\n");
}

TEST_P(GatewayTest, ATrailerDoesNotMakeAPacketTooBig) {
  introduce_host();
  Buffer packet = with_fragment_field(udp_packet(kFar, kNear, Buffer(972)), ip::kDontFragment);
  Buffer padded = packet;
  padded.resize(1004);
  transmit(padded);
  ASSERT_EQ(sent.size(), 1);
  EXPECT_EQ(sent[0].size(), gateway.header_size() + 1000);
  EXPECT_EQ(take_packets(), Frames{packet});
}

TEST_P(GatewayTest, ADormantOneListensButSaysNothing) {
  speaking = false;
  receive(arp(1, kHostMac, kNear.host, kBroadcastMac, kOwn));
  receive(arriving(icmp_packet(kNear.host, kOwn, icmp::kEcho, 5)));
  receive(arriving(with_ttl(udp_packet(kNear, kFar), 1)));
  clock += 1000;
  gateway.tick();
  EXPECT_EQ(take(), Frames{});

  speaking = true;
  transmit(udp_packet(kFar, kNear));
  EXPECT_EQ(take_packets().size(), 1);
  gateway.take_over();
  EXPECT_EQ(take(), Frames{request_for(kOwn)});
  EXPECT_EQ(run_for(620, request_for(kOwn)), 5);
  EXPECT_EQ(run_for(5000, request_for(kOwn)), 10);
}

TEST_P(GatewayTest, CountsBadPacketsByReason) {
  Buffer packet = udp_packet(kNear, kFar, Buffer(40));
  size_t cuts = 0;
  for (const Buffer& frame : {arriving(packet), arp(1, kHostMac, kNear.host, kBroadcastMac, kOwn)}) {
    size_t whole = gateway.header_size() + (frame.size() == 60 ? 28 : packet.size());
    for (size_t size = 0; size < whole; size++, cuts++) {
      ASSERT_EQ(receive({frame.begin(), frame.begin() + size}), Buffer{});
    }
  }
  packet[4]++;
  receive(arriving(packet));
  receive(arriving(udp_packet({address("127.0.0.1"), 1}, kFar)));
  receive(arriving(udp_packet(kNear, {address("224.0.0.1"), 1})));
  receive(framed(kVirtualMac, kHostMac, 0x86dd, packet));
  EXPECT_EQ(gateway.drops.report(),
            "truncated " + std::to_string(cuts) + "\nbad_checksum 1\nunsupported 1\nmartian 2\n");
  EXPECT_EQ(take(), Frames{});
}

TEST_P(GatewayTest, LetsOnlySoundHeadersThroughUnderMutation) {
  Random random(12);
  const Frames samples = {with_ttl(udp_packet(kNear, kFar), 2), icmp_packet(kNear.host, kOwn, icmp::kEcho, 5),
                          with_options(udp_packet(kFar, kNear, Buffer(1000)), {0x83, 7, 4, 0, 0, 0, 0, 0})};
  size_t entered = 0;
  for (int round = 0; round < 20'000; round++) {
    if (round % 100 == 0) run_for(Gateway::kTick);
    Buffer packet = samples[round % samples.size()];
    std::ranges::copy(random.mutated({packet.begin(), packet.begin() + 28}), packet.begin());
    if (header_length(packet) <= packet.size()) packet = resealed(packet);
    receive(random.mutated(arp(1, kHostMac, kNear.host, kBroadcastMac, kOwn)));
    transmit(packet);
    for (const Buffer& frame : take()) ASSERT_LE(frame.size(), gateway.header_size() + 1000);
    Buffer kept = receive(framed(kVirtualMac, kHostMac, 0x0800, packet));
    if (kept.empty()) continue;
    entered++;
    ASSERT_EQ(kept.size(), ip::length(kept.data()));
    ASSERT_EQ(plain_checksum(Bytes(kept).first(header_length(kept))), 0);
    ASSERT_GT(kept[8], 0);
  }
  EXPECT_GT(entered, 5000);
}

}  // namespace
}  // namespace flowkeel::test
