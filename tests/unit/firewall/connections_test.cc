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

}  // namespace
}  // namespace flowkeel::test
