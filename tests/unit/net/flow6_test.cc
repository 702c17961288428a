// Finding and rewriting IPv6 flows.
#include "tests/support/packets6.hh"
#include "tests/support/rig.hh"

#include <flowkeel/net/rewrite6.hh>

namespace flowkeel::test {
namespace {

const End6 kNear{address6("fd00:1::1"), 5000};
const End6 kFar{address6("fd00:2::1"), 80};
const End6 kHidden{address6("fd00:2::fe"), 20000};

Drop parsed6(const Buffer& packet, Flow6& flow) { return parse_flow(fenced(packet), flow); }

Buffer rewritten6(Buffer packet, const End6& from, const End6& to) {
  Flow6 flow;
  EXPECT_EQ(parsed6(packet, flow), Drop::kNone);
  rewrite(packet.data(), flow,
          FlowKey6::of(from.host, Be16::of(from.port), to.host, Be16::of(to.port), flow.key.protocol()));
  return packet;
}

TEST(Flow6, IsFoundBehindExtensionHeaders) {
  Buffer packet = with_extension(tcp_packet(kNear, kFar, kSyn), ip6::kDestinationOptions, Buffer(14));
  packet = with_extension(with_extension(packet, ip6::kFragment, {0, 0, 1, 2, 3, 4}), ip6::kHopByHop);
  Flow6 flow;
  ASSERT_EQ(parsed6(packet, flow), Drop::kNone);
  EXPECT_EQ(to_string(flow.key), "tcp [fd00:1::1]:5000 [fd00:2::1]:80");
  EXPECT_EQ(flow.transport, 72);
  for (size_t size = 0; size < packet.size(); size++) {
    Buffer cut(packet.begin(), packet.begin() + size);
    if (size >= 40) put16(cut, 4, size - 40);
    EXPECT_EQ(parsed6(cut, flow), Drop::kTruncated) << size;
  }
}

TEST(Flow6, RefusesWhatHidesItsEnds) {
  Buffer packet = udp_packet(kNear, kFar);
  Flow6 flow;
  EXPECT_EQ(parsed6(with_extension(packet, ip6::kFragment, {0, 1, 0, 0, 0, 9}), flow), Drop::kFragment);
  EXPECT_EQ(parsed6(with_extension(packet, ip6::kFragment, {0, 8, 0, 0, 0, 9}), flow), Drop::kFragment);
  EXPECT_EQ(parsed6(with_extension(packet, ip6::kRouting, {0, 1, 0, 0, 0, 0}), flow), Drop::kUnsupported);
  EXPECT_EQ(parsed6(with_extension(with_extension(packet, ip6::kHopByHop), ip6::kDestinationOptions), flow),
            Drop::kMalformed);
  for (unsigned i = 0; i <= ip6::kMostExtensions; i++) {
    EXPECT_EQ(parsed6(packet, flow), Drop::kNone);
    packet = with_extension(packet, ip6::kDestinationOptions);
  }
  EXPECT_EQ(parsed6(packet, flow), Drop::kMalformed);
}

TEST(Flow6, ARewriteGivesThePacketThatTheOtherEndsWouldHaveBuilt) {
  auto optioned = [](const Buffer& packet) { return with_extension(packet, ip6::kDestinationOptions); };
  EXPECT_EQ(rewritten6(optioned(udp_packet(kNear, kFar)), kHidden, kFar),
            optioned(udp_packet(kHidden, kFar)));
  EXPECT_EQ(rewritten6(tcp_packet(kFar, kHidden, kAck), kFar, kNear), tcp_packet(kFar, kNear, kAck));
  EXPECT_EQ(rewritten6(icmp_packet(kNear.host, kFar.host, icmp6::kEcho, 5000), kHidden, {kFar.host, 0}),
            icmp_packet(kHidden.host, kFar.host, icmp6::kEcho, kHidden.port));
  Ipv6 router = address6("fd00:9::1");
  for (size_t quoted : {56, 66, 1232}) {
    // The shortest ends before the TCP checksum.
    EXPECT_EQ(
        rewritten6(error_packet(router, optioned(tcp_packet(kHidden, kFar, kSyn)), quoted), kFar, kNear),
        error_packet(router, optioned(tcp_packet(kNear, kFar, kSyn)), quoted));
    EXPECT_EQ(rewritten6(error_packet(router, optioned(udp_packet(kHidden, kFar)), quoted), kFar, kNear),
              error_packet(router, optioned(udp_packet(kNear, kFar)), quoted));
  }
}

}  // namespace
}  // namespace flowkeel::test
