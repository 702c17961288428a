#include "tests/support/rig.hh"

#include <flowkeel/redirect/manifest.hh>
#include <flowkeel/redirect/steering.hh>

#include <gtest/gtest.h>

namespace flowkeel::test {
namespace {

using redirect::Manifest;
using redirect::Steering;

const End kHost{address("198.19.0.5"), 4000}, kBranch{address("198.19.1.5"), 445},
    kBounced{address("198.18.40.5"), 80};
const End kRemote{address("198.18.2.1"), 443}, kShown{address("198.18.11.2"), 4000};
constexpr int kEast = 2, kWest = 3;  // ports, whose PoPs are 7 and 9

Prefix prefix_of(std::string_view text) { return parse_prefix(text).value(); }
int dropped(Drop reason) { return -static_cast<int>(reason); }

// The output, or else dropped().
int outcome(Buffer& packet, auto process) {
  Work work{};
  work.ip = packet.data();
  work.size = packet.size();
  process(work);
  return work.drop == Drop::kNone ? work.output : dropped(work.drop);
}

struct SiteGateway {
  explicit SiteGateway(uint32_t capacity = 64) {
    state.add("pins", steering.pins);
    EXPECT_TRUE(steering.pins.allocate(capacity));
    prefer({7, 9});
    wait({kEast, kWest});
  }

  void prefer(const redirect::Order& order, bool fail_open = false) {
    redirect::Map map;
    map.pops = {7, 9};
    map.nearest = order;
    map.address = address("198.19.224.17");
    map.probed = address("198.19.224.1");
    map.fail_open = fail_open;
    map.local.add(prefix_of("198.19.0.0/24"), false);
    map.local.add(prefix_of("198.18.40.0/24"), true);
    map.sites.add(prefix_of("198.19.1.0/24"), order);
    map.from.add(prefix_of("198.19.0.25"), {9, 7});
    map.to.add(prefix_of("198.18.8.0/21"), {9, 7});
    map.to.add(prefix_of("198.18.9.0/24"), {7, 9});
    steering.set_map(map);
  }
  // Some seconds pass, at whose end these tunnels answer.
  void wait(const std::vector<int>& answering) {
    steering.set_time(now += 4'000'000);
    const auto probe =
        redirect::TunnelWatch::probe(steering.map().probed, steering.map().address, now - 5000);
    Buffer answer(probe.begin(), probe.end());
    answer[ip::kSize] = icmp::kEchoReply;
    for (const int port : answering) EXPECT_EQ(send(port, answer), Steering::kTaken);
  }
  int send(int port, Buffer packet) {
    return outcome(packet, [&](Work& work) { steering.process(port, {&work, 1}); });
  }

  Partition state;
  Steering steering;
  redirect::Micros now = 0;
};

TEST(Steering, TheMostSpecificListChooses) {
  SiteGateway gateway;
  EXPECT_EQ(gateway.steering.watches[7].round_trip(), 5000U);
  EXPECT_EQ(gateway.send(0, udp_packet(kHost, kRemote)), kEast);
  EXPECT_EQ(gateway.send(0, udp_packet(kHost, {address("198.18.8.1"), 1})), kWest);
  EXPECT_EQ(gateway.send(0, udp_packet(kHost, {address("198.18.9.1"), 1})), kEast);
  EXPECT_EQ(gateway.send(0, udp_packet({address("198.19.0.25"), 1}, kRemote)), kWest);
  EXPECT_EQ(gateway.send(0, udp_packet({address("198.19.0.25"), 1}, kBranch)), kEast);
  EXPECT_EQ(gateway.send(0, udp_packet(kBounced, {address("198.18.8.1"), 1})), kEast);
  EXPECT_EQ(gateway.send(0, udp_packet(kHost, kBounced)), Steering::kLan);
  EXPECT_EQ(gateway.send(0, udp_packet(kBranch, kRemote)), dropped(Drop::kNotInManifest));
}

TEST(Steering, ANewMapMovesOnlyNewFlows) {
  SiteGateway gateway;
  EXPECT_EQ(gateway.send(0, tcp_packet(kHost, kRemote, kSyn)), kEast);
  gateway.prefer({9, 7});
  EXPECT_EQ(gateway.send(0, tcp_packet(kHost, kRemote, kAck)), kEast);
  EXPECT_EQ(gateway.send(0, error_packet(kHost.host, tcp_packet(kRemote, kHost, kAck))), kEast);
  EXPECT_EQ(gateway.send(0, udp_packet(kHost, kRemote)), kWest);
  gateway.send(kEast, tcp_packet(kRemote, kHost, kRst));
  EXPECT_EQ(gateway.send(0, tcp_packet(kHost, kRemote, kSyn)), kWest);
}

TEST(Steering, RepliesReturnTheWayThatTheirFlowCame) {
  SiteGateway gateway;
  EXPECT_EQ(gateway.send(kWest, tcp_packet(kRemote, kHost, kSyn)), Steering::kLan);
  EXPECT_EQ(gateway.send(0, tcp_packet(kHost, kRemote, kSyn | kAck)), kWest);
  // As after a restart.
  EXPECT_EQ(gateway.send(0, tcp_packet(kHost, kBranch, kAck)), kEast);
  gateway.send(kWest, tcp_packet(kBranch, kHost, kAck));
  EXPECT_EQ(gateway.send(0, tcp_packet(kHost, kBranch, kAck)), kWest);
}

TEST(Steering, TwoSitesThatChoseDifferentlyAgree) {
  for (const auto& [mine, theirs] : {std::pair<redirect::Pop, int>{7, kWest}, {9, kEast}}) {
    SiteGateway gateway;
    gateway.prefer({mine});
    gateway.send(0, udp_packet(kHost, kBranch));
    gateway.send(theirs, udp_packet(kBranch, kHost));
    EXPECT_EQ(gateway.send(0, udp_packet(kHost, kBranch)), kEast);
  }
}

TEST(Steering, OnlyOpenTcpConnectionsWaitForASilentPop) {
  SiteGateway gateway;
  const End other{kHost.host, 4001};
  for (const Buffer& packet :
       {tcp_packet(kHost, kRemote, kSyn), tcp_packet(other, kRemote, kSyn), udp_packet(kHost, kRemote)})
    EXPECT_EQ(gateway.send(0, packet), kEast);
  gateway.wait({kWest});
  EXPECT_EQ(gateway.send(0, tcp_packet(kHost, kRemote, kAck)), kEast);
  EXPECT_EQ(gateway.send(0, tcp_packet(other, kRemote, kSyn)), kWest);
  EXPECT_EQ(gateway.send(0, udp_packet(kHost, kRemote)), kWest);
}

TEST(Steering, WithNoTunnelItFailsClosedUnlessToldOtherwise) {
  SiteGateway gateway;
  gateway.wait({});
  EXPECT_EQ(gateway.send(0, udp_packet(kHost, kRemote)), dropped(Drop::kNoTunnel));
  EXPECT_EQ(gateway.send(1, udp_packet(kRemote, kBounced)), dropped(Drop::kNoTunnel));
  gateway.prefer({7, 9}, true);
  EXPECT_EQ(gateway.send(0, udp_packet(kHost, kRemote)), Steering::kUplink);
  EXPECT_EQ(gateway.send(1, udp_packet(kRemote, kBounced)), Steering::kLan);
  EXPECT_EQ(gateway.send(0, udp_packet(kHost, kBranch)), dropped(Drop::kNoTunnel));
  gateway.wait({kWest});
  EXPECT_EQ(gateway.send(0, udp_packet(kHost, kRemote)), kWest);
}

TEST(Steering, OnlyBouncedPrefixesUseTheUplink) {
  SiteGateway gateway;
  EXPECT_EQ(gateway.send(1, udp_packet(kRemote, kBounced)), kEast);
  EXPECT_EQ(gateway.send(kEast, udp_packet(kRemote, kBounced)), Steering::kLan);
  EXPECT_EQ(gateway.send(kEast, udp_packet(kBounced, kRemote)), Steering::kUplink);
  EXPECT_EQ(gateway.send(kEast, udp_packet(kHost, kRemote)), dropped(Drop::kNotInManifest));
  EXPECT_EQ(gateway.send(1, udp_packet(kRemote, kHost)), dropped(Drop::kNotInManifest));
  for (const End forged : {kHost, kBranch})
    EXPECT_EQ(gateway.send(1, udp_packet(forged, kBounced)), dropped(Drop::kMartian));
}

TEST(Steering, AFullTableStillForwards) {
  SiteGateway gateway(1);
  for (uint16_t port = 1; port < 5; port++)
    EXPECT_EQ(gateway.send(0, udp_packet({kHost.host, port}, kRemote)), kEast);
  EXPECT_EQ(gateway.steering.pins.refusals(), 3U);
}

struct Edge : testing::Test {
  Edge() {
    manifest.transit = prefix_of("198.19.224.0/24");
    manifest.add_prefix(prefix_of("198.19.0.0/24"), 0, false);
    manifest.add_prefix(prefix_of("198.18.40.0/24"), 0, true);
    manifest.add_prefix(prefix_of("198.19.1.0/24"), 1, false);
    manifest.add_service(kHost.host, kShown.host);
  }
  int send(int port, const Buffer& packet) {
    result = packet;
    return outcome(result, [&](Work& work) { work.drop = manifest.route(port, work); });
  }

  Manifest manifest;
  Buffer result;
};

TEST_F(Edge, ASiteMaySendOnlyAsItself) {
  EXPECT_EQ(send(4, udp_packet(kHost, kRemote)), Manifest::kInside);
  EXPECT_EQ(send(4, udp_packet(kRemote, kBounced)), Manifest::kOutside);
  for (const auto& [from, to] : {std::pair{kBranch, kRemote},
                                 {kRemote, kHost},
                                 {kBranch, kBounced},
                                 {{address("198.19.224.1"), 1}, kBounced}})
    EXPECT_EQ(send(4, udp_packet(from, to)), dropped(Drop::kNotInManifest));
  EXPECT_EQ(send(5, udp_packet(kRemote, kBounced)), dropped(Drop::kNotInManifest));
  for (const int port : {Manifest::kInternet, Manifest::kNat})
    EXPECT_EQ(send(port, udp_packet(kBranch, kShown)), dropped(Drop::kMartian));
}

TEST_F(Edge, EachKindOfAddressLeavesItsOwnWay) {
  EXPECT_EQ(send(1, udp_packet(kBranch, kRemote)), Manifest::kNat);
  EXPECT_EQ(send(1, udp_packet(kBounced, kRemote)), 4);
  EXPECT_EQ(send(1, udp_packet(kHost, kBranch)), Manifest::kOutside);
  EXPECT_EQ(result, udp_packet(kHost, kBranch));
  EXPECT_EQ(send(0, udp_packet(kHost, kBranch)), 5);
  EXPECT_EQ(send(1, udp_packet(kRemote, kRemote)), dropped(Drop::kNotInManifest));
}

TEST_F(Edge, AServiceIsTranslatedWithItsErrors) {
  EXPECT_EQ(send(1, tcp_packet(kHost, kRemote, kAck)), Manifest::kInternet);
  EXPECT_EQ(result, tcp_packet(kShown, kRemote, kAck));
  EXPECT_EQ(send(2, error_packet(kStranger.host, udp_packet(kShown, kRemote))), Manifest::kOutside);
  EXPECT_EQ(result, error_packet(kStranger.host, udp_packet(kHost, kRemote)));
  send(1, error_packet(address("198.19.0.1"), udp_packet(kRemote, kHost)));
  EXPECT_EQ(result, error_packet(kShown.host, udp_packet(kRemote, kShown)));
  EXPECT_EQ(send(2, udp_packet(kRemote, {address("198.18.11.3"), 1})), dropped(Drop::kNotInManifest));
}

}  // namespace
}  // namespace flowkeel::test
