// A gateway with both IP versions, which reassembles and has hairpins.
#include "tests/unit/edge/gateway_rig.hh"

namespace flowkeel::test {
namespace {

const Ipv6 kOwn6 = address6("fd00:1::fe"), kOwnLocal = address6("fe80::fc:ff:fe00:1");
const Ipv6 kHostLocal = address6("fe80::9"), kEveryNode = address6("ff02::1");
const End6 kNear6{address6("fd00:1::9"), 1000}, kFar6{address6("fd00:9::1"), 2000};
const End kPool{address("198.19.9.1"), 3000};
constexpr uint8_t kAsks = 135, kTells = 136;

class DualStackTest : public GatewayRig {
 protected:
  DualStackTest() : GatewayRig(settings()) {}

  static Gateway::Settings settings() {
    Gateway::Settings settings;
    settings.ipv4 = {{{kOwn, 24}}, {{{}, kNear.host}}, {{kPool.host, 32}}};
    settings.ipv6 = {{{kOwn6, 64}}, {{*parse_prefix6("fd00:9::/32"), kHostLocal}}, {}};
    settings.reassembles = true;
    return settings;
  }

  static Mac group_mac(const Ipv6& group) {
    Mac mac{0x33, 0x33};
    std::memcpy(&mac[2], reinterpret_cast<const uint8_t*>(&group) + 12, 4);
    return mac;
  }

  static Buffer discovery(uint8_t type, uint8_t flags, const Ipv6& from, const Ipv6& to, const Ipv6& target,
                          std::optional<Mac> mac) {
    Buffer body(16);
    store(body.data(), target);
    if (mac) {
      body.insert(body.end(), {static_cast<uint8_t>(type == kAsks ? 1 : 2), 1});
      body.insert(body.end(), mac->begin(), mac->end());
    }
    return with_ttl(icmp_packet(from, to, type, flags << 8, body), 255);
  }

  static Buffer sent_by(const Mac& from, const Buffer& packet) {
    auto to = load<Ipv6>(&packet[24]);
    Mac other = from == kHostMac ? kVirtualMac : kHostMac;
    return framed(to.multicast() ? group_mac(to) : other, from, 0x86dd, packet);
  }

  static Buffer announcement(const Ipv6& own) {
    return sent_by(kVirtualMac, discovery(kTells, 0xa0, own, kEveryNode, own, kVirtualMac));
  }

  void introduce() {
    introduce_host();
    for (const Ipv6& host : {kNear6.host, kHostLocal})
      receive(arriving(discovery(kAsks, 0, host, kOwn6, kOwn6, kHostMac)));
    take();
  }

  // The types of the MLD reports that the next tick sends.
  std::vector<int> reports() {
    clock += Gateway::kTick;
    gateway.tick();
    std::vector<int> types;
    for (const Buffer& frame : take()) {
      Buffer packet(frame.begin() + gateway.header_size(), frame.end());
      if (!is_ipv6(packet) || packet[6] != ip6::kHopByHop) continue;
      EXPECT_EQ(ip6::transport_checksum(packet.data(), ip6::kIcmp, Bytes(packet).subspan(48)), 0);
      EXPECT_EQ(load<Ipv6>(&packet[8]), kOwnLocal);
      EXPECT_EQ(load<Ipv6>(&packet[packet.size() - 16]),
                address6(types.empty() ? "ff02::1:ff00:fe" : "ff02::1:ff00:1"));
      types.push_back(packet[48]);
    }
    return types;
  }
};
INSTANTIATE_TEST_SUITE_P(Vlan, DualStackTest, testing::Values(0, 100));

TEST_P(DualStackTest, AnswersSolicitationsForItsAddressesAsARouter) {
  Ipv6 group = address6("ff02::1:ff00:fe");
  receive(sent_by(kHostMac, discovery(kAsks, 0, kNear6.host, group, address6("fd00:1::1:0:fe"), kHostMac)));
  EXPECT_EQ(gateway.neighbours(), 0);
  receive(sent_by(kHostMac, discovery(kAsks, 0, kNear6.host, group, kOwn6, kHostMac)));
  receive(sent_by(kHostMac, discovery(kAsks, 0, kHostLocal, kOwnLocal, kOwnLocal, std::nullopt)));
  receive(sent_by(kHostMac, discovery(kAsks, 0, {}, group, kOwn6, std::nullopt)));
  EXPECT_EQ(
      take(),
      (Frames{sent_by(kVirtualMac, discovery(kTells, 0xe0, kOwn6, kNear6.host, kOwn6, kVirtualMac)),
              sent_by(kVirtualMac, discovery(kTells, 0xe0, kOwnLocal, kHostLocal, kOwnLocal, kVirtualMac)),
              announcement(kOwn6)}));
  EXPECT_EQ(gateway.neighbours(), 1);
  EXPECT_EQ(gateway.drops.report(), "");
}

TEST_P(DualStackTest, IgnoresDiscoveryThatIsForwardedDamagedOrFragmented) {
  gateway.passes_own = false;
  Buffer good = discovery(kAsks, 0, kNear6.host, kOwn6, kOwn6, kHostMac);
  Buffer damaged = good;
  damaged.back()++;
  Buffer empty_option(good.begin() + 48, good.end());
  empty_option[17] = 0;
  for (const Buffer& packet : {with_ttl(good, 254), damaged, identified(good, 1),
                               with_ttl(icmp_packet(kNear6.host, kOwn6, kAsks, 0, empty_option), 255),
                               discovery(kAsks, 0, kNear6.host, kOwn6, kOwn6, kBroadcastMac),
                               discovery(kAsks, 0, {}, kOwn6, kOwn6, std::nullopt),
                               discovery(kTells, 0x60, kNear6.host, kEveryNode, kNear6.host, kHostMac)}) {
    EXPECT_EQ(receive(sent_by(kHostMac, packet)), Buffer());
  }
  EXPECT_EQ(take(), Frames{});
  EXPECT_EQ(gateway.neighbours(), 0);
  EXPECT_EQ(gateway.drops.report(), "malformed 5\nbad_checksum 1\nunsupported 1\n");
}

TEST_P(DualStackTest, ResolvesALinkLocalNextHopAndKeepsItUnlessOverridden) {
  Buffer packet = udp_packet(kNear6, kFar6);
  transmit(packet);
  Buffer request = discovery(kAsks, 0, kOwnLocal, address6("ff02::1:ff00:9"), kHostLocal, kVirtualMac);
  EXPECT_EQ(take(), Frames{sent_by(kVirtualMac, request)});
  auto tell = [&](uint8_t flags, const Mac& mac) {
    receive(arriving(discovery(kTells, flags, kHostLocal, kOwnLocal, kHostLocal, mac)));
    transmit(packet);
  };
  tell(0x40, kHostMac);
  tell(0x40, Mac{2, 7});
  EXPECT_EQ(take_packets(), Frames(3, packet));
  tell(0x20, Mac{2, 7});
  EXPECT_EQ(load<Mac>(take().at(0).data()), (Mac{2, 7}));
}

TEST_P(DualStackTest, AScanOfTheSubnetDoesNotCutOffAHostThatSends) {
  for (unsigned host = 0; host < 2000; host++)
    transmit(udp_packet(kFar6, {Ipv6::of(kOwn6.value() + 1 + host), 1}));
  EXPECT_EQ(take().size(), edge::Neighbours<Ipv6>::kMostUnresolved);
  for (int i = 0; i < 2; i++) receive(arriving(udp_packet(kNear6, kFar6)));
  Buffer request = discovery(kAsks, 0, kOwn6, address6("ff02::1:ff00:9"), kNear6.host, kVirtualMac);
  EXPECT_EQ(take(), Frames{sent_by(kVirtualMac, request)});
  Buffer reply = udp_packet(kFar6, kNear6);
  transmit(reply);
  receive(arriving(discovery(kTells, 0x60, kNear6.host, kOwn6, kNear6.host, kHostMac)));
  EXPECT_EQ(take_packets(), Frames{reply});
}

TEST(Neighbours, ThoseThatOnlyAskLeaveRoomForThoseThatAreNeeded) {
  edge::Neighbours<Ipv6> cache;
  for (size_t host = 1; host <= decltype(cache)::kMost; host++)
    cache.learn(Ipv6::of(kOwn6.value() + host), kHostMac, true, 0);
  Buffer packet = udp_packet(kFar6, kNear6);
  EXPECT_TRUE(cache.wait_for(kNear6.host, packet, 0).ask);
  EXPECT_EQ(cache.learn(kNear6.host, kHostMac, false, 0), Frames{packet});
}

TEST_P(DualStackTest, AnnouncesItselfAndJoinsItsGroupsOnlyWhileActive) {
  auto query = [&](size_t size) {
    Buffer packet = with_ttl(icmp_packet(kHostLocal, kEveryNode, 130, 0, Buffer(size - 8)), 1);
    receive(sent_by(kHostMac, with_extension(packet, ip6::kHopByHop, {5, 2, 0, 0, 1, 0})));
  };
  speaking = false;
  receive(arriving(discovery(kAsks, 0, kNear6.host, kOwn6, kOwn6, kHostMac)));
  query(28);
  gateway.tick();
  EXPECT_EQ(take(), Frames{});
  EXPECT_EQ(gateway.neighbours(), 1);

  speaking = true;
  gateway.take_over();
  EXPECT_EQ(std::ranges::count(take(), announcement(kOwnLocal)), 1);
  EXPECT_EQ(reports(), (std::vector{143, 143}));
  EXPECT_EQ(run_for(5000, announcement(kOwn6)), 1);
  EXPECT_EQ(reports(), std::vector<int>{});
  for (int i = 0; i < 10; i++) query(28);
  EXPECT_EQ(reports(), (std::vector{143, 143}));
  query(24);
  EXPECT_EQ(reports(), (std::vector{131, 131}));
}

TEST_P(DualStackTest, ForwardsIpv6AsARouterMust) {
  introduce();
  gateway.onward_mtu = 1400;
  Buffer packet = udp_packet(kNear6, kFar6, Buffer(1352));
  EXPECT_EQ(receive(arriving(packet)), with_ttl(packet, 63));
  Buffer spent = with_ttl(packet, 1);
  Buffer large = udp_packet(kNear6, kFar6, Buffer(1353));
  for (const Buffer& refused :
       {spent, large, udp_packet({kHostLocal, 1}, kFar6), udp_packet(kNear6, {kHostLocal, 1}),
        udp_packet({address6("::1"), 1}, kFar6), udp_packet(kNear6, {address6("ff0e::1"), 1})}) {
    EXPECT_EQ(receive(arriving(refused)), Buffer());
  }
  Frames errors = take_packets();
  ASSERT_EQ(errors.size(), 2);
  EXPECT_EQ(errors[0],
            icmp_packet(kOwn6, kNear6.host, icmp6::kTimeExceeded, 0, {spent.begin(), spent.begin() + 1232}));
  EXPECT_EQ(errors[1][40], icmp6::kTooBig);
  EXPECT_EQ(load_be32(&errors[1][44]), 1400);
  transmit(udp_packet(kFar6, kNear6, Buffer(1453)));
  transmit(udp_packet(kNear6, {address6("fd00:8::1"), 1}));
  EXPECT_EQ(gateway.drops.report(), "martian 4\nttl_expired 1\ntoo_big 2\nno_route 1\n");
}

TEST_P(DualStackTest, AnswersPingsOfAnySize) {
  introduce();
  for (auto [host, own] : {std::pair{kNear6.host, kOwn6}, std::pair{kHostLocal, kOwnLocal}}) {
    receive(arriving(icmp_packet(host, own, icmp6::kEcho, 5)));
    EXPECT_EQ(take_packets(), Frames{icmp_packet(own, host, icmp6::kEchoReply, 5)});
  }
  Buffer body(3000, 7);
  for (auto [request, reply] : {std::pair{icmp_packet(kNear.host, kOwn, icmp::kEcho, 5, body),
                                          icmp_packet(kOwn, kNear.host, icmp::kEchoReply, 5, body)},
                                std::pair{icmp_packet(kNear6.host, kOwn6, icmp6::kEcho, 5, body),
                                          icmp_packet(kOwn6, kNear6.host, icmp6::kEchoReply, 5, body)}}) {
    for (const Buffer& fragment : pieces(identified(request, 1), 1200))
      receive(arriving(with_ttl(fragment, 1)));
    Buffer joined;
    for (const Buffer& fragment : take_packets())
      joined.insert(joined.end(), fragment.begin() + headers_of(fragment), fragment.end());
    EXPECT_EQ(joined, Buffer(reply.end() - 3008, reply.end()));
  }
}

TEST_P(DualStackTest, ADatagramEntersWholeAndLeavesInPieces) {
  introduce();
  gateway.onward_mtu = 1500;
  Random random(30);
  for (const Buffer& plain :
       {udp_packet(kFar, kNear, random.bytes(4096)), udp_packet(kFar6, kNear6, random.bytes(4096)),
        udp_packet(kFar6, kNear6, random.bytes(1400))}) {
    Buffer whole = identified(plain, 9);
    Frames all = pieces(whole, 1000);
    for (; all.size() > 1; all.pop_back()) EXPECT_EQ(receive(arriving(all.back())), Buffer());
    EXPECT_EQ(receive(arriving(all[0])), with_ttl(whole, 63));
    transmit(whole);
    EXPECT_EQ(take_packets(), pieces(whole, is_ipv6(whole) ? 1232 : 1480));
  }
  EXPECT_EQ(gateway.drops.report(), "");
}

TEST_P(DualStackTest, EachFragmentIsCheckedAsItComes) {
  introduce();
  gateway.onward_mtu = 1280;
  Buffer four = piece(identified(udp_packet(kNear, kFar, Buffer(4000)), 1), 0, 1400);
  Buffer six = piece(identified(udp_packet(kNear6, kFar6, Buffer(4000)), 1), 0, 1400);
  for (const Buffer& fragment : {with_ttl(four, 1), with_ttl(six, 1), six,
                                 with_fragment_field(four, ip::kDontFragment | ip::kMoreFragments)}) {
    receive(arriving(fragment));
    Buffer error = take_packets().at(0);
    EXPECT_TRUE(std::equal(fragment.begin(), fragment.begin() + 100, &error[is_ipv6(error) ? 48 : 28]));
  }
  EXPECT_EQ(gateway.incomplete_datagrams(), 0);
  receive(arriving(four));
  run_for(15'000);
  EXPECT_EQ(gateway.drops.report(), "ttl_expired 2\ntoo_big 2\nfragment_timeout 1\n");
}

TEST_P(DualStackTest, AHairpinComesBackUntilItsTtlIsSpent) {
  introduce();
  transmit(udp_packet(kPool, {kOwn, 1}));
  EXPECT_EQ(gateway.drops.report(), "no_route 1\n");
  gateway.turns_own = true;
  for (const Buffer& packet : {udp_packet(kNear, kPool), udp_packet(kNear, {kOwn, 1}, Buffer(5000)),
                               identified(udp_packet(kNear6, {kOwn6, 1}, Buffer(5000)), 1)}) {
    transmit(packet);
    for (uint8_t ttl = 63; ttl > 0; ttl--) {
      ASSERT_EQ(std::exchange(turned, {}), Frames{with_ttl(packet, ttl)});
      transmit(with_ttl(packet, ttl));
    }
    EXPECT_EQ(turned, Frames{});
    EXPECT_EQ(take_packets().size(), 1);
  }
  EXPECT_EQ(gateway.drops.report(), "ttl_expired 3\nno_route 1\n");

  transmit(icmp_packet(kPool.host, kOwn, icmp::kEcho, 5));
  Buffer reply = with_fragment_field(icmp_packet(kOwn, kPool.host, icmp::kEchoReply, 5), ip::kDontFragment);
  EXPECT_EQ(turned, Frames{with_ttl(reply, 63)});
}

TEST_P(DualStackTest, LetsOnlySoundIpv6ThroughUnderMutation) {
  Random random(31);
  gateway.turns_own = true;
  Buffer whole = identified(udp_packet(kNear6, kFar6, Buffer(60)), 1);
  const Frames samples = {discovery(kAsks, 0, kNear6.host, kOwn6, kOwn6, kHostMac),
                          with_extension(icmp_packet(kNear6.host, kOwn6, icmp6::kEcho, 5), ip6::kHopByHop),
                          with_ttl(whole, 2), piece(whole, 0, 32), piece(whole, 32, 68)};
  size_t entered = 0;
  for (int round = 0; round < 10'000; round++) {
    if (round % 100 == 0) run_for(1000);
    Buffer packet = random.mutated(samples[round % samples.size()]);
    if (random.below(4) == 0) put16(packet, 4, random.below(packet.size() - 40));
    if (packet[6] == ip6::kIcmp && ip6::length(packet.data()) <= packet.size() && packet[5] >= 4) {
      ip6::set_transport_checksum(packet.data(), ip6::kIcmp, std::span(packet).subspan(40, packet[5]), 2);
    }
    packet.resize(std::min(packet.size(), ip6::length(packet.data())));
    transmit(packet);
    Buffer kept = receive(framed(kVirtualMac, kHostMac, 0x86dd, packet, false));
    if (kept.empty()) continue;
    entered++;
    ASSERT_EQ(kept.size(), ip6::length(kept.data()));
    ASSERT_TRUE(load<Ipv6>(&kept[8]).routable() && load<Ipv6>(&kept[24]).routable() && kept[7] > 0);
  }
  EXPECT_GT(entered, 1000);
}

}  // namespace
}  // namespace flowkeel::test
