// Checksums, rewriting and addresses.
#include "tests/support/random.hh"
#include "tests/support/rig.hh"

#include <flowkeel/net/rewrite.hh>

namespace flowkeel::test {
namespace {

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

}  // namespace
}  // namespace flowkeel::test
