// What the firewall lets through.
#include "tests/support/firewall_rig.hh"

namespace flowkeel::test {
namespace {

TEST(Firewall, LetsInOnlyRepliesAndWhatRulesAccept) {
  FirewallRig rig("accept outbound\naccept inbound tcp to any port 22");
  EXPECT_EQ(rig.send(kIn, udp_packet(kServer, kClient)), Drop::kPolicy);
  EXPECT_TRUE(rig.passes(kOut, udp_packet(kClient, kServer)));
  EXPECT_TRUE(rig.passes(kIn, udp_packet(kServer, kClient)));
  EXPECT_EQ(rig.send(kIn, udp_packet(kStranger, kClient)), Drop::kPolicy);
  EXPECT_EQ(rig.send(kIn, udp_packet(kClient, kServer)),
            Drop::kPolicy);  // the inside's address, from outside
  EXPECT_TRUE(rig.passes(kIn, tcp_packet(kServer, {kClient.host, 22}, kSyn)));
  EXPECT_TRUE(rig.passes(kOut, tcp_packet({kClient.host, 22}, kServer, kSyn | kAck)));
  EXPECT_TRUE(rig.passes(kOut, ip_packet(kClient.host, kServer.host, 47, Buffer(8), 4)));
  EXPECT_TRUE(rig.passes(kIn, ip_packet(kServer.host, kClient.host, 47, Buffer(8), 4)));
}

TEST(Firewall, TheOutsideCannotReopenAClosedConnection) {
  FirewallRig rig;
  hang_up(rig, handshake(rig));
  EXPECT_EQ(rig.send(kIn, tcp_packet(kServer, kClient, kSyn)), Drop::kPolicy);
}

TEST(Firewall, AnAckAfterItsResetDoesNotLetTheOutsideReopenAConnection) {
  FirewallRig rig;
  ASSERT_TRUE(rig.passes(kOut, tcp_packet(kClient, kServer, kSyn)));
  ASSERT_TRUE(rig.passes(kIn, tcp_packet(kServer, kClient, kSyn)));  // a simultaneous open (RFC 5382, REQ-2)
  handshake(rig);
  ASSERT_TRUE(rig.passes(kIn, tcp_packet(kServer, kClient, kRst)));
  ASSERT_TRUE(rig.passes(kIn, tcp_packet(kServer, kClient, kAck)));
  EXPECT_EQ(rig.send(kIn, tcp_packet(kServer, kClient, kSyn)), Drop::kPolicy);
}

TEST(Firewall, WhenFullRefusesNewConnectionsAndKeepsOldOnes) {
  FirewallRig rig("accept outbound", 1);
  handshake(rig);
  EXPECT_EQ(rig.send(kOut, udp_packet(kClient, kServer)), Drop::kTableFull);
  EXPECT_TRUE(rig.passes(kIn, tcp_packet(kServer, kClient, kAck)));
}

TEST(Firewall, ABurstOfUdpEvictsNothingThatIsEstablishedAndLocksOutNoTcp) {
  FirewallRig rig("accept outbound", 1000);
  auto client = [](int port) { return End{kClient.host, static_cast<uint16_t>(port)}; };
  auto connects = [&](int port) {
    return rig.passes(kOut, tcp_packet(client(port), kServer, kSyn)) &&
           rig.passes(kIn, tcp_packet(kServer, client(port), kSyn | kAck)) &&
           rig.passes(kOut, tcp_packet(client(port), kServer, kAck));
  };
  for (int port = 1; port <= 300; port++) {
    ASSERT_TRUE(connects(port) && rig.passes(kOut, udp_packet(client(port), kServer)));
    ASSERT_TRUE(rig.passes(kIn, udp_packet(kServer, client(port))));
  }
  rig.wait(60'000);
  int refused = 0;
  for (int port = 1; port <= 5000; port++) {
    refused += rig.send(kOut, udp_packet(client(port), kStranger)) == Drop::kTableFull ? 1 : 0;
  }
  EXPECT_EQ(refused, 4600);
  for (int port = 301; port <= 500; port++) ASSERT_TRUE(connects(port));
  EXPECT_EQ(rig.filter.evictions, 200);

  // What is left of the burst soon gives way to UDP too.
  rig.wait(5000);
  for (int port = 1; port <= 1000; port++) rig.send(kOut, udp_packet(client(port), {kRouter, 53}));
  EXPECT_EQ(rig.filter.evictions, 400);
  for (int port = 1; port <= 500; port++) {
    ASSERT_TRUE(rig.passes(kIn, tcp_packet(kServer, client(port), kAck)));
    ASSERT_TRUE(port > 300 || rig.passes(kIn, udp_packet(kServer, client(port))));
  }
}

TEST(Firewall, AFlowThatGetsNoAnswerIsSoonForgotten) {
  FirewallRig rig;
  rig.settings = {};
  rig.reload("accept outbound");
  ASSERT_TRUE(rig.passes(kOut, udp_packet(kClient, kServer)) &&
              rig.passes(kOut, udp_packet(kClient, kStranger)));
  rig.wait(30'000);
  EXPECT_TRUE(rig.passes(kIn, udp_packet(kServer, kClient)));
  rig.wait(1);
  EXPECT_FALSE(rig.passes(kIn, udp_packet(kStranger, kClient)));
  rig.wait(kTimeouts.udp - 1);
  EXPECT_TRUE(rig.passes(kIn, udp_packet(kServer, kClient)));
}

}  // namespace
}  // namespace flowkeel::test
