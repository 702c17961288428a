// The packets that a firewall answers with.
#include "tests/unit/edge/pieces.hh"

#include <flowkeel/edge/datagrams.hh>

#include <gtest/gtest.h>

namespace flowkeel::test {
namespace {

const End6 kAsker{address6("fd00:1::1"), 1000}, kAsked{address6("fd00:2::1"), 80};

template <class Ends>
Buffer numbered(Ends from, Ends to, uint8_t flags, uint32_t sequence, uint32_t ack, size_t payload = 0) {
  Buffer segment = with_ports({{}, from.port}, {{}, to.port}, 20, Buffer(payload));
  store_be32(&segment[4], sequence);
  store_be32(&segment[8], ack);
  segment[12] = 0x50;
  segment[13] = flags;
  Buffer packet = ip_packet(from.host, to.host, ip::kTcp, segment, 16);
  return is_ipv6(packet) ? packet : with_fragment_field(packet, ip::kDontFragment);
}

template <class Ends>
void expect_resets(Ends near, Ends far) {
  using namespace tcp;
  EXPECT_EQ(edge::tcp_reset(numbered(near, far, kSyn, ~0U, 0)), numbered(far, near, kRst | kAck, 0, 0));
  EXPECT_EQ(edge::tcp_reset(numbered(near, far, kFin, 10, 0, 5)), numbered(far, near, kRst | kAck, 0, 16));
  EXPECT_EQ(edge::tcp_reset(numbered(near, far, kAck, 10, 77, 5)), numbered(far, near, kRst, 77, 0));
  Buffer damaged = numbered(near, far, kSyn, 1, 0, 1);
  damaged.back()++;
  for (const Buffer& cause : {numbered(near, far, kRst, 1, 0), damaged, udp_packet(near, far, Buffer(20)),
                              piece(identified(numbered(near, far, kSyn, 1, 0, 100), 1), 0, 40)}) {
    EXPECT_EQ(edge::tcp_reset(cause), Buffer());
  }
}

TEST(Datagrams, AResetIsWhatAClosedPortWouldSend) {
  expect_resets(End{address("198.18.1.1"), 1000}, End{address("198.18.2.1"), 80});
  expect_resets(kAsker, kAsked);
}

TEST(Datagrams, AnIpv6ErrorQuotesWhatFitsTheLeastMtu) {
  Buffer cause = udp_packet(kAsker, kAsked, Buffer(1400));
  EXPECT_EQ(edge::icmp_error(cause, kAsked.host, icmp6::kUnreachable, 0, 0),
            error_packet(kAsked.host, cause));
}

TEST(Datagrams, NoIpv6ErrorAnswersAnErrorOrAGroupOrNobody) {
  Buffer error = error_packet(kAsker.host, udp_packet(kAsked, kAsker));
  End6 group{address6("ff0e::1"), 1};
  for (const Buffer& cause :
       {error, with_extension(error, ip6::kDestinationOptions), icmp_packet(kAsker.host, kAsked.host, 137, 0),
        udp_packet(kAsker, group), udp_packet(group, kAsked), udp_packet(End6{{}, 1}, kAsked)}) {
    EXPECT_EQ(edge::icmp_error(cause, kAsked.host, icmp6::kUnreachable, 0, 0), Buffer());
  }
  EXPECT_NE(edge::icmp_error(udp_packet(kAsker, group), kAsked.host, icmp6::kTooBig, 0, 1280), Buffer());
}

TEST(Datagrams, LongExtensionHeadersCannotMultiplyADatagram) {
  Buffer whole = identified(udp_packet(kAsker, kAsked, Buffer(60'000)), 1);
  auto bytes_after_cutting = [&](size_t options) {
    size_t bytes = 0;
    Buffer packet = with_extension(whole, ip6::kDestinationOptions, Buffer(options - 2));
    for (const Buffer& fragment : edge::fragments(packet, ip6::kLeastMtu)) bytes += fragment.size();
    return bytes;
  };
  EXPECT_NEAR(bytes_after_cutting(616), 2.08 * whole.size(), 1280);
  EXPECT_EQ(bytes_after_cutting(624), 0);
  EXPECT_EQ(bytes_after_cutting(1224), 0);
}

}  // namespace
}  // namespace flowkeel::test
