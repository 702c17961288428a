// What a provider sees of a packet, and what it can do to one.
#include "tests/support/private_rig.hh"
#include "tests/support/random.hh"

#include <set>

namespace flowkeel::test {
namespace {

const Buffer kPlanted = {'p', 'l', 'a', 'n', 't', 'e', 'd', ' ', 't', 'e', 'x', 't', '.'};

privacy::Settings in_mode(privacy::Mode mode) {
  privacy::Settings settings;
  settings.mode = mode;
  return settings;
}

Buffer syn_with(const Buffer& options) {
  Buffer transport = with_ports(kClient, kServer, 20, options);
  transport[12] = 0x50 + 4 * options.size();
  transport[13] = kSyn;
  return ip_packet(kClient.host, kServer.host, ip::kTcp, transport, 16);
}

Packets one_of_each_kind() {
  return {tcp_packet(kClient, kServer, kAck, kPlanted),
          syn_with({2, 4, 2, 0, 1, 3, 3, 7}),
          udp_packet(kClient, kServer, kPlanted),
          udp_packet(kClient, kServer, {}),
          with_options(udp_packet(kClient, kServer, kPlanted), {1, 1, 1, 0}),
          icmp_packet(kClient.host, kServer.host, icmp::kEcho, 9, kPlanted),
          icmp_packet(kClient.host, kServer.host, 13, 9, kPlanted),
          ip_packet(kClient.host, kServer.host, 47, kPlanted, 0),
          error_packet(kRouter, udp_packet(kServer, kClient, kPlanted)),
          error_packet(kClient.host, tcp_packet(kServer, kClient, kAck, kPlanted)),
          error_packet(kRouter, icmp_packet(kServer.host, kClient.host, icmp::kEcho, 9, kPlanted)),
          tcp_packet(kClient6, kServer6, kAck, kPlanted),
          with_extension(udp_packet(kClient6, kServer6, kPlanted), ip6::kHopByHop),
          icmp_packet(kClient6.host, kServer6.host, icmp6::kEcho, 9, kPlanted),
          error_packet(address6("fd00:3::1"), udp_packet(kServer6, kClient6, kPlanted))};
}

bool holds_bytes(const Buffer& packet, Bytes wanted) { return !std::ranges::search(packet, wanted).empty(); }

size_t checksum_offset(uint8_t protocol) { return protocol == ip::kTcp ? 16 : protocol == ip::kUdp ? 6 : 2; }
size_t outer_checksum_at(const Buffer& sealed) {
  return outer_transport(sealed) + checksum_offset(sealed[ip6::kSize]);
}

class InEachMode : public testing::TestWithParam<privacy::Mode> {
 protected:
  PrivateRig rig{in_mode(GetParam())};
};
INSTANTIATE_TEST_SUITE_P(Sealing, InEachMode,
                         testing::Values(privacy::Mode::kFlow, privacy::Mode::kEndpoint));

TEST_P(InEachMode, PacketsBecomeValidIpv6AndComeBackWhole) {
  for (const Buffer& clear : one_of_each_kind()) {
    Buffer sealed = rig.seal(kOut, clear);
    FlowKey6 names = names_of(sealed);
    EXPECT_EQ(ip6::length(sealed.data()), sealed.size());
    EXPECT_TRUE(sealed[ip6::kSource] == 0xfd && sealed[ip6::kDestination] == 0xfd);
    EXPECT_TRUE(names.source().routable() && names.destination().routable());
    if (uint8_t protocol = sealed[ip6::kSize]; protocol != 47) {
      Bytes message = Bytes(sealed).subspan(outer_transport(sealed));
      unsigned pseudo = (~plain_checksum(Bytes(sealed).subspan(8, 32)) & 0xffff) + protocol + message.size();
      EXPECT_EQ(plain_checksum(message, pseudo), 0U);
    }
    for (Bytes secret : {Bytes(kPlanted).last(6), Bytes(clear).subspan(is_ipv6(clear) ? 8 : 12, 4)})
      EXPECT_FALSE(holds_bytes(sealed, secret));
    EXPECT_EQ(rig.open(kOut, sealed), clear);
  }
}

TEST_P(InEachMode, AReplyHasTheNamesOfItsRequestEvenFromAnotherGateway) {
  PrivateRig other(in_mode(GetParam()));
  for (auto [request, reply] :
       {std::pair{udp_packet(kClient, kServer), udp_packet(kServer, kClient)},
        {tcp_packet(kClient6, kServer6, kSyn), tcp_packet(kServer6, kClient6, kSyn | kAck)},
        {icmp_packet(kClient.host, kServer.host, icmp::kEcho, 9),
         icmp_packet(kServer.host, kClient.host, icmp::kEchoReply, 9)}}) {
    FlowKey6 names = names_of(rig.seal(kOut, request));
    Buffer back = other.seal(kIn, reply);
    EXPECT_EQ(names_of(back), names.reversed());
    EXPECT_EQ(rig.open(kIn, back), reply);
    // Conntrack finds an error's flow by its quote.
    Buffer error =
        is_ipv6(request) ? error_packet(address6("fd00:3::1"), request) : error_packet(kRouter, request);
    EXPECT_EQ(names_of(other.seal(kIn, error)), names.reversed());
  }
}

// A router may change the traffic class, the flow label and the hop limit. The outer checksum is not relied on.
TEST_P(InEachMode, EveryOtherChangedBitDropsThePacketAndSparesTheGenuineOne) {
  for (const Buffer& clear : one_of_each_kind()) {
    const Buffer sealed = rig.seal(kOut, clear);
    Flow6 flow;
    parse_flow(sealed, flow);
    const size_t quoted_checksum = flow.transport + 48 + checksum_offset(flow.key.protocol());
    for (size_t bit = 32; bit < 8 * sealed.size(); bit++) {
      size_t at = bit / 8;
      if (at == ip6::kHopLimit || (sealed[ip6::kSize] != 47 && at / 2 == outer_checksum_at(sealed) / 2))
        continue;
      if (flow.kind == Flow::kIcmpError && at / 2 == quoted_checksum / 2) continue;
      Buffer altered = sealed;
      altered[at] ^= 1 << bit % 8;
      Outcome outcome = rig.decrypt(kOut, altered);
      ASSERT_TRUE(outcome.packets.empty()) << "byte " << at << " of " << testing::PrintToString(clear);
      // One that now looks like a fragment is counted by the reassembler.
      EXPECT_TRUE(outcome.drop != Drop::kNone || at == ip6::kNextHeader) << at;
    }
    Buffer routed = sealed;
    routed[1] = routed[3] = routed[ip6::kHopLimit] = 0x33;
    EXPECT_EQ(rig.open(kOut, routed), clear);
  }
}

TEST_P(InEachMode, ASealCannotBeMovedToAnotherFlow) {
  Buffer allowed = rig.seal(kOut, udp_packet(kClient, kServer));
  Buffer forbidden = rig.seal(kOut, udp_packet(kClient, kStranger));
  std::copy_n(&allowed[ip6::kSource], 32, &forbidden[ip6::kSource]);
  std::copy_n(&allowed[outer_transport(allowed)], 4, &forbidden[outer_transport(forbidden)]);
  EXPECT_EQ(rig.decrypt(kOut, forbidden).drop, Drop::kAltered);
}

TEST_P(InEachMode, DamagedInputIsDroppedOrComesBackAsItWas) {
  privacy::Settings settings = in_mode(GetParam());
  settings.checksums = false;
  PrivateRig lax(settings);
  Random random(3);
  int sealed_count = 0;
  for (const Buffer& sample : one_of_each_kind()) {
    for (int trial = 0; trial < 1500; trial++) {
      Buffer clear = random.mutated(sample);
      if (random.below(8) == 0) clear.resize(random.below(clear.size()));
      if (edge::is_fragment(clear)) continue;
      Outcome outcome = lax.encrypt(kOut, clear);
      ASSERT_NE(outcome.packets.empty(), outcome.drop == Drop::kNone);
      if (outcome.packets.empty()) continue;
      Buffer sealed = outcome.packets[0];
      EXPECT_TRUE(
          lax.decrypt(kOut, {sealed.begin(), sealed.begin() + random.below(sealed.size())}).packets.empty());
      Outcome opened = lax.decrypt(kOut, sealed);
      ASSERT_EQ(opened.packets.size(), 1U) << name(opened.drop) << testing::PrintToString(clear);
      clear.resize(ip_length(clear.data()));
      if (sample[9] == ip::kTcp && sample[33] == kSyn) continue;  // it may have been clamped
      ASSERT_EQ(opened.packets[0], clear);
      sealed_count++;
    }
  }
  EXPECT_GT(sealed_count, 10'000);
}

TEST(Sealing, InModeFlowAHostsConnectionsShareOnlyLabels) {
  PrivateRig by_flow, by_endpoint(in_mode(privacy::Mode::kEndpoint));
  std::set<Ipv6::Number> flow_names, endpoint_names;
  std::set<uint64_t> labels;
  for (uint16_t port = 1000; port < 1200; port++) {
    for (const Buffer& packet :
         {udp_packet(kClient, {kServer.host, port}), tcp_packet(kClient, {kServer.host, port}, kSyn)}) {
      FlowKey6 names = names_of(by_flow.seal(kOut, packet));
      flow_names.insert({names.source().value() << 32, names.destination().value() << 32});
      labels.insert(uint64_t{privacy::label_of(names.source())} << 32 | names.ports());
      EXPECT_NE(names.source_port().value(), 0);
      endpoint_names.insert(names_of(by_endpoint.seal(kOut, packet)).source().value());
    }
  }
  EXPECT_EQ(flow_names.size(), 800U);
  EXPECT_EQ(labels.size(), 1U);
  EXPECT_EQ(endpoint_names.size(), 2U);
}

TEST(Sealing, OuterHeadersOweNothingToTheHiddenFields) {
  PrivateRig rig;
  Buffer one = syn_with({2, 4, 2, 0, 1, 3, 3, 7, 1, 1, 8, 10, 1, 2, 3, 4, 0, 0, 0, 0});
  Buffer other = syn_with({2, 4, 3, 0, 1, 3, 3, 7, 1, 1, 8, 10, 9, 9, 9, 9, 0, 0, 0, 0});
  other[1] = 0xb9;  // DSCP and ECN
  other[5] = 77;    // identification
  other[ip::kTtl] = 3;
  auto visible = [&](const Buffer& clear) {
    Buffer sealed = rig.seal(kOut, resealed(clear));
    put16(sealed, outer_checksum_at(sealed), 0);
    sealed.erase(sealed.begin() + privacy::kSealAt, sealed.begin() + privacy::kCarriedAt + clear.size());
    return sealed;
  };
  EXPECT_EQ(visible(one), visible(other));
}

TEST(Sealing, ReplayedReflectedAndForeignPacketsAreDropped) {
  PrivateRig rig, foreign({}, keys_of(key_text({1}, 1, 'b')));
  const Buffer clear = udp_packet(kClient, kServer);
  Buffer first = rig.seal(kOut, clear), second = rig.seal(kOut, clear), late = rig.seal(kOut, clear);
  EXPECT_EQ(rig.decrypt(kIn, first).drop, Drop::kReflected);
  EXPECT_EQ(rig.open(kOut, second), clear);
  EXPECT_EQ(rig.open(kOut, first), clear);
  EXPECT_EQ(rig.decrypt(kOut, first).drop, Drop::kReplayed);
  EXPECT_EQ(rig.decrypt(kOut, foreign.seal(kOut, clear)).drop, Drop::kBadTag);
  EXPECT_EQ(rig.decrypt(kOut, clear).drop, Drop::kNotSealed);
  EXPECT_EQ(rig.decrypt(kOut, udp_packet(kClient6, kServer6)).drop, Drop::kNotSealed);

  rig.gateway.install(rig.gateway.current().setup);
  EXPECT_EQ(rig.decrypt(kOut, second).drop, Drop::kReplayed);
  rig.now += privacy::kContextSeconds + privacy::kGraceSeconds;
  EXPECT_EQ(rig.decrypt(kOut, late).drop, Drop::kStale);
  EXPECT_EQ(rig.open(kOut, rig.seal(kOut, clear)), clear);
}

TEST(Sealing, AForgedCounterDoesNotMoveTheWindow) {
  PrivateRig rig;
  const Buffer clear = udp_packet(kClient, kServer);
  rig.open(kOut, rig.seal(kOut, clear));
  Buffer genuine = rig.seal(kOut, clear), forged = genuine;
  forged[privacy::kSealAt + privacy::Sealer::kCounter] = 0x7f;
  EXPECT_EQ(rig.decrypt(kOut, forged).drop, Drop::kBadTag);
  EXPECT_EQ(rig.open(kOut, genuine), clear);
}

TEST(Sealing, ARestartedGatewayRefusesWhatItSealedBefore) {
  privacy::Settings settings;
  settings.gateway = 7;
  Buffer sealed = PrivateRig(settings).seal(kOut, udp_packet(kClient, kServer));
  EXPECT_EQ(PrivateRig(settings, keys_of(), PrivateRig::kStart + 1).decrypt(kOut, sealed).drop, Drop::kStale);
}

TEST(Sealing, NoKeyAndNonceRepeatAcrossThreadsGatewaysAndRestarts) {
  constexpr size_t kRestarts = 6, kThreads = 3, kPackets = 400;
  const Buffer clear = udp_packet(kClient, kServer);
  std::vector<Packets> streams(kRestarts * kThreads);
  for (size_t restart = 0; restart < kRestarts; restart++) {
    // All have one clock, and half have one number.
    privacy::Settings settings;
    settings.gateway = restart % 2;
    privacy::Gateway gateway(PrivateRig(settings).gateway.current().setup, true, PrivateRig::kStart);
    std::vector<std::jthread> threads;
    for (size_t thread = 0; thread < kThreads; thread++) {
      threads.emplace_back([&, &stream = streams[restart * kThreads + thread]] {
        privacy::Encryptor encryptor(gateway);
        for (uint32_t second = 0; second < kPackets; second++) {
          Buffer room(privacy::kMostOverhead + clear.size());
          std::ranges::copy(clear, room.begin() + privacy::kMostOverhead);
          privacy::Parcel parcel{std::span(room).last(clear.size()), kOut};
          encryptor.process({&parcel, 1}, {PrivateRig::kStart + second, 0});
          stream.emplace_back(parcel.bytes.begin(), parcel.bytes.end());
        }
      });
    }
  }
  // The text is always the same, so equal ciphertext would mean an equal key and nonce.
  std::set<Buffer> contexts, ciphertexts;
  for (const auto& stream : streams) {
    for (const Buffer& sealed : stream) {
      contexts.emplace(&sealed[privacy::kSealAt], &sealed[privacy::kSealAt + sizeof(privacy::ContextId)]);
      ciphertexts.emplace(&sealed[privacy::kCarriedAt], &sealed[privacy::kCarriedAt + 16]);
    }
  }
  EXPECT_EQ(ciphertexts.size(), streams.size() * kPackets);
  EXPECT_EQ(contexts.size(), streams.size() * (kPackets / privacy::kContextSeconds + 1));
}

TEST(Sealing, ARotationLosesNoPacketAndRenamesNoFlow) {
  PrivateRig one, other;
  const Buffer clear = udp_packet(kClient, kServer);
  const Buffer withheld = one.seal(kOut, clear);
  for (const std::string& step : {key_text({1, 2}, 1), key_text({1, 2}, 2), key_text({2}, 2)}) {
    for (PrivateRig* reloaded : {&one, &other}) {
      Buffer in_flight = one.seal(kOut, clear);
      reloaded->gateway.install(PrivateRig({}, keys_of(step)).gateway.current().setup);
      EXPECT_EQ(names_of(in_flight), names_of(withheld));
      EXPECT_EQ(other.open(kOut, in_flight), clear);
      EXPECT_EQ(one.open(kOut, other.seal(kOut, clear)), clear);
    }
  }
  EXPECT_EQ(other.decrypt(kOut, withheld).drop, Drop::kUnknownKey);
  PrivateRig foreign({}, keys_of(key_text({1}, 1, 'b')));
  EXPECT_THROW(one.gateway.install(foreign.gateway.current().setup), privacy::Error);
}

TEST(Sealing, ASegmentsPayloadKeepsItsLength) {
  PrivateRig rig;
  for (size_t size : {0, 1, 1000}) {
    Buffer sealed = rig.seal(kOut, tcp_packet(kClient, kServer, kAck, Buffer(size)));
    EXPECT_EQ(sealed.size() - outer_transport(sealed) - tcp::header_size(&sealed[outer_transport(sealed)]),
              size);
  }
}

TEST(Sealing, AWrongChecksumIsNotMadeRight) {
  PrivateRig rig;
  Random random(4);
  for (size_t size = 1; size < 300; size++) {
    Buffer clear = size % 2 == 0 ? udp_packet(kClient, kServer, random.bytes(size))
                                 : tcp_packet(kClient6, kServer6, kAck, random.bytes(size));
    EXPECT_EQ(rig.encrypt(kOut, clear).drop, Drop::kNone);
    clear[clear.size() - 1 - random.below(size)] ^= 4;
    EXPECT_EQ(rig.encrypt(kOut, clear).drop, Drop::kBadChecksum);
  }
}

class OverANarrowHop : public testing::Test {
 protected:
  static privacy::Settings narrow() {
    privacy::Settings settings;
    settings.mtu = 1280;
    return settings;
  }

  // What comes out at the far end.
  Packets carry(const Packets& packets) {
    Packets sealed, opened;
    for (const Buffer& packet : packets)
      std::ranges::copy(rig.encrypt(kOut, packet).packets, back_inserter(sealed));
    std::ranges::reverse(sealed);
    for (const Buffer& packet : sealed) {
      EXPECT_LE(packet.size(), 1280U);
      std::ranges::copy(rig.decrypt(kOut, packet).packets, back_inserter(opened));
    }
    return opened;
  }

  PrivateRig rig{narrow()};
};

TEST_F(OverANarrowHop, TheSegmentSizeIsClampedSoThatFullSegmentsFit) {
  constexpr unsigned kMss = 1280 - 112 - 40;
  EXPECT_EQ(carry({syn_with({2, 4, 5, 180})}), Packets{syn_with({2, 4, kMss >> 8, kMss & 255})});
  EXPECT_EQ(carry({syn_with({1, 2, 4, 5, 180, 0, 0, 0})}),
            Packets{syn_with({1, 2, 4, kMss >> 8, kMss & 255, 0, 0, 0})});
  Buffer full = with_fragment_field(tcp_packet(kClient, kServer, kAck, Buffer(kMss)), ip::kDontFragment);
  EXPECT_EQ(rig.open(kOut, rig.seal(kOut, full)), full);
}

TEST_F(OverANarrowHop, ASenderThatForbidsFragmentsIsToldWhatFits) {
  for (size_t size = 1100; size < 1400; size++) {
    Buffer four = with_fragment_field(udp_packet(kClient, kServer, Buffer(size - 28)), ip::kDontFragment);
    for (const Buffer& clear : {four, udp_packet(kClient6, kServer6, Buffer(size - 48))}) {
      size_t fits = is_ipv6(clear) ? 1280 : 1168;
      if (size <= fits) {
        EXPECT_EQ(carry({clear}), Packets{clear});
      } else if (Outcome outcome = rig.encrypt(kOut, clear); outcome.packets.empty()) {
        ASSERT_EQ(outcome.answers.size(), 1U);
        EXPECT_EQ(outcome.drop, Drop::kTooBig);
        EXPECT_EQ(load<Be16>(&outcome.answers[0][is_ipv6(clear) ? 46 : 26]).value(), fits);
      } else {
        EXPECT_LE(size, 1280U - 92);
      }
    }
  }
}

TEST_F(OverANarrowHop, LinuxMayCutASealedDatagramAfterItsOption) {
  privacy::Settings wide;
  wide.mtu = 9000;
  const Buffer datagram = udp_packet(kClient, kServer, Random(6).bytes(3000));
  const Buffer sealed = PrivateRig(wide).seal(kOut, datagram);
  const size_t repeated = outer_transport(sealed);
  Outcome outcome;
  for (size_t at = repeated; at < sealed.size(); at += 1024) {
    const size_t end = std::min(at + 1024, sealed.size());
    Buffer piece(sealed.begin(), sealed.begin() + repeated);
    piece.insert(piece.end(), {std::exchange(piece[ip6::kSize], ip6::kFragment), 0, 0, 0, 0, 0, 0, 9});
    store(&piece[repeated + ip6::kFragmentField], Be16::of((at - repeated) | (end < sealed.size() ? 1 : 0)));
    piece.insert(piece.end(), sealed.begin() + at, sealed.begin() + end);
    store(&piece[ip6::kPayloadLength], Be16::of(piece.size() - ip6::kSize));
    outcome = rig.decrypt(kOut, piece);
    EXPECT_EQ(outcome.drop, Drop::kNone);
  }
  EXPECT_EQ(outcome.packets, Packets{datagram});
}

TEST_F(OverANarrowHop, FragmentsArriveAsTheyWereSent) {
  Random random(5);
  for (Buffer datagram : {udp_packet(kClient, kServer, random.bytes(8192)),
                          udp_packet(kClient6, kServer6, random.bytes(8192))}) {
    edge::allow_fragmenting(datagram, 77);
    for (size_t mtu : {1280, 1500}) {
      Packets pieces = edge::fragments(datagram, mtu);
      EXPECT_EQ(carry(pieces), pieces);
    }
  }
}

}  // namespace
}  // namespace flowkeel::test
