// The NAT and the two IP versions.
#include "tests/support/nat_rig.hh"
#include "tests/support/packets6.hh"

namespace flowkeel::test {
namespace {

const End6 kClient6{address6("fd00:1::1"), 20000};
const End6 kSeen6{address6("fd00:2::fe"), 20000};
const End6 kServer6{address6("fd00:2::1"), 80};

NatRig::Setup with_addresses(std::vector<std::string> addresses) {
  NatRig::Setup setup;
  setup.addresses = std::move(addresses);
  setup.behaviour.host_limit = 10;
  return setup;
}

TEST(Nat6, TranslatesAndKeepsExtensionHeaders) {
  NatRig rig(with_addresses({"198.18.2.254", "fd00:2::fe"}));
  rig.forward({"udp [fd00:2::fe]:53 [fd00:1::35]:5353"}, true);
  auto turns = [&](Direction direction, const Buffer& sent, const Buffer& becomes) {
    constexpr uint8_t kDestinationOptions = 60;
    ASSERT_EQ(rig.send(direction, with_extension(sent, kDestinationOptions)), Drop::kNone);
    EXPECT_EQ(rig.out, with_extension(becomes, kDestinationOptions));
  };
  turns(kOut, tcp_packet(kClient6, kServer6, kSyn), tcp_packet(kSeen6, kServer6, kSyn));
  turns(kOut, udp_packet(kClient6, kServer6), udp_packet(kSeen6, kServer6));
  turns(kOut, icmp_packet(kClient6.host, kServer6.host, icmp6::kEcho, 20000),
        icmp_packet(kSeen6.host, kServer6.host, icmp6::kEcho, 20000));
  End seen = handshake(rig);
  rig.fail_over();
  turns(kIn, tcp_packet(kServer6, kSeen6, kSyn | kAck), tcp_packet(kServer6, kClient6, kSyn | kAck));
  turns(kIn, icmp_packet(kServer6.host, kSeen6.host, icmp6::kEchoReply, 20000),
        icmp_packet(kServer6.host, kClient6.host, icmp6::kEchoReply, 20000));
  Ipv6 router = address6("fd00:9::1");
  turns(kIn, error_packet(router, udp_packet(kSeen6, kServer6)),
        error_packet(router, udp_packet(kClient6, kServer6)));
  End6 back{address6("fd00:1::35"), 5353};
  turns(kIn, udp_packet(kServer6, {kSeen6.host, 53}), udp_packet(kServer6, back));
  EXPECT_TRUE(rig.passes(kIn, tcp_packet(kServer, seen, kAck)));
  EXPECT_EQ(rig.send(kIn, udp_packet(kServer6, kClient6)), Drop::kNoFlow);
  rig.has_sides = false;
  turns(kOut, udp_packet(kClient6, {kSeen6.host, 53}), udp_packet(kSeen6, back));
  EXPECT_EQ(rig.work.output, 1);
}

TEST(Nat6, AVersionWithNoAddressPassesUnchanged) {
  for (auto [pool, packet] : {std::pair{"198.18.2.254", udp_packet(kClient6, kServer6)},
                              std::pair{"fd00:2::fe", udp_packet(kClient, kServer)}}) {
    NatRig rig(with_addresses({pool}));
    for (Direction direction : {kOut, kIn}) {
      ASSERT_TRUE(rig.passes(direction, packet));
      EXPECT_EQ(rig.out, packet);
    }
    EXPECT_EQ(rig.head.record_size(), Partition::kRecordHeader);
    packet.pop_back();
    EXPECT_EQ(rig.send(kOut, packet), Drop::kTruncated);
  }
}

}  // namespace
}  // namespace flowkeel::test
