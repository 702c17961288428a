// Which public address and port a host gets, and how many.
#include "tests/support/nat_rig.hh"

#include <set>

namespace flowkeel::test {
namespace {

TEST(NatPool, TakesAddressesRangesAndPrefixes) {
  nat::Pool<Ipv4> pool;
  for (const char* text : {"198.18.2.9", "198.18.7.254-198.18.8.1", "198.18.3.0/30"})
    ASSERT_EQ(pool.add(text), "");
  EXPECT_EQ(static_cast<int>(pool.size()), 9);
  EXPECT_EQ(to_string(pool.at(3)), "198.18.8.0");
  EXPECT_EQ(to_string(pool.at(8)), "198.18.3.3");
  EXPECT_TRUE(pool.contains(address("198.18.3.3")));
  EXPECT_FALSE(pool.contains(address("198.18.3.4")));
  for (const char* text :
       {"", "198.18.3.1/30", "198.18.3.0/33", "198.18.3.2-198.18.3.1", "0.0.0.0/0", "1.2.3.4-"}) {
    EXPECT_NE(pool.add(text), "") << text;
  }
  nat::Pool<Ipv6> six;
  ASSERT_EQ(six.add("fd00:7::/48"), "");
  EXPECT_EQ(to_string(six.at(six.size() - 1)), "fd00:7::ffff:ffff:ffff:ffff");
}

TEST(NatPool, GivesAHostOneAddress) {
  for (Style style : {Style::kEndpoint, Style::kFlow}) {
    NatRig::Setup setup(style);
    setup.addresses = {"198.18.2.252-198.18.2.254"};
    NatRig rig(setup);
    std::set<uint32_t> used;
    for (uint32_t i = 0; i < 100; i++) {
      Ipv4 first = seen_as(rig, host_number(i)).host;
      ASSERT_TRUE(rig.passes(kOut, tcp_packet(host_number(i, 7), kStranger, kSyn)));
      EXPECT_EQ(source_of(rig.out).host, first);
      used.insert(first.raw);
    }
    EXPECT_EQ(used.size(), 3);
  }
}

TEST(NatPool, OnlyANewHostMovesOnFromAnExhaustedAddress) {
  NatRig::Setup setup(Style::kEndpoint, {20000, 20009});
  setup.addresses = {"198.18.3.0/30"};
  NatRig rig(setup);
  Ipv4 full = seen_as(rig, host_number(0, 1)).host;
  for (uint16_t port = 2; port <= 10; port++) EXPECT_EQ(seen_as(rig, host_number(0, port)).host, full);
  EXPECT_EQ(rig.send(kOut, udp_packet(host_number(0, 11), kServer)), Drop::kNoPort);

  std::vector<Ipv4> paired;
  for (uint32_t i = 1; i <= 30; i++) paired.push_back(seen_as(rig, host_number(i)).host);
  EXPECT_EQ(std::ranges::count(paired, full), 0);
  EXPECT_EQ(rig.send(kOut, udp_packet(host_number(31), kServer)), Drop::kNoPort);
  rig.fail_over();
  for (uint32_t i = 1; i <= 30; i++) {
    ASSERT_TRUE(rig.passes(kOut, tcp_packet(host_number(i), kServer, kSyn)));
    EXPECT_EQ(source_of(rig.out).host, paired[i - 1]) << "though its first choice has TCP ports";
  }
}

TEST(NatPool, HostsPastThoseThatAreRememberedKeepToOneAddress) {
  NatRig::Setup setup(Style::kEndpoint, {20000, 20009});
  setup.addresses = {"198.18.3.0/30"};
  setup.behaviour.remembered_hosts = 1;
  NatRig rig(setup);
  seen_as(rig, host_number(0));
  std::set<uint32_t> used;
  for (uint16_t port = 1; rig.passes(kOut, tcp_packet(host_number(1, port), kServer, kSyn)); port++)
    used.insert(source_of(rig.out).host.raw);
  EXPECT_EQ(used.size(), 1);
  EXPECT_EQ(rig.work.drop, Drop::kNoPort);
  EXPECT_EQ(rig.mappings().size(), 11);
  rig.fail_over();
}

TEST(NatPorts, RandomOnesFollowFromTheSecretAndFromNothingElse) {
  auto ports = [](uint64_t secret) {
    NatRig::Setup setup(Style::kEndpoint, {1024, 65535});
    setup.behaviour.random_ports = true;
    setup.secret = secret;
    NatRig rig(setup);
    std::vector<int> chosen;
    for (uint16_t port = 20000; port < 24000; port++)
      chosen.push_back(seen_as(rig, {kClient.host, port}).port);
    return chosen;
  };
  std::vector<int> one = ports(1);
  std::vector<int> other = ports(2);
  std::array<int, 8> eighths{};
  std::set<int> steps;
  int guessed = 0;
  for (size_t i = 1; i < one.size(); i++) {
    eighths[(one[i] - 1024) / 8064]++;
    steps.insert(one[i] - one[i - 1]);
    guessed += one[i] == other[i] || one[i] == 20000 + static_cast<int>(i) ? 1 : 0;
  }
  for (int count : eighths) EXPECT_NEAR(count, 500, 100);
  EXPECT_GT(steps.size(), 3800);
  EXPECT_LT(guessed, 3);
}

TEST(NatPorts, NoTwoEndpointsShareATcpPort) {
  NatRig rig(Style::kEndpoint, {20000, 20000});
  handshake(rig);
  EXPECT_EQ(rig.send(kOut, tcp_packet(host_number(1), kStranger, kSyn)), Drop::kNoPort);
}

TEST(NatPorts, KeepTheirRangeAndParityWhileThereAreSuch) {
  NatRig::Setup setup(Style::kEndpoint, {924, 1123});
  setup.behaviour.parity = true;
  NatRig rig(setup);
  for (uint32_t i = 0; i < 50; i++) {
    for (uint16_t own : {122, 123, 5000, 5001}) {
      if (i == 49 && own == 5001) continue;
      uint16_t port = seen_as(rig, host_number(i, own)).port;
      EXPECT_EQ(port % 2, own % 2);
      EXPECT_EQ(port < 1024, own < 1024);
    }
  }
  EXPECT_GT(seen_as(rig, host_number(50, 122)).port, 1024) << "the last one";
}

TEST(NatPorts, KeepToTheShardAndAreNeitherServicePortsNorForwarded) {
  NatRig::Setup setup(Style::kFlow, {20000, 20999});
  Sharding& sharding = setup.behaviour.sharding = Sharding(3);
  sharding.add_services({20000, 20299});
  NatRig rig(setup);
  rig.forward({"udp 20300-20599 198.18.1.200"});
  for (uint16_t port = 20200; port < 20400; port++) {
    Buffer sent = udp_packet({kClient.host, port}, {kServer.host, port});
    ASSERT_TRUE(rig.passes(kOut, sent));
    End seen = source_of(rig.out);
    EXPECT_GE(seen.port, 20600);
    EXPECT_EQ(sharding.of_packet(udp_packet({kServer.host, port}, seen), kIn),
              sharding.of_packet(sent, kOut));
  }
}

TEST(NatHostLimit, HoldsAfterAFailoverAndEasesAsMappingsEnd) {
  NatRig::Setup setup;
  setup.behaviour.host_limit = 3;
  setup.behaviour.filtering = Filtering::kAddress;
  NatRig rig(setup);
  End connection = handshake(rig);
  End stream = seen_as(rig, kClient);
  seen_as(rig, kClient, kStranger);
  for (uint32_t failed_over : {0, 1}) {
    if (failed_over != 0) rig.fail_over();
    EXPECT_EQ(rig.send(kOut, udp_packet(host_number(0, 1), kServer)), Drop::kHostLimit);
    EXPECT_EQ(rig.send(kOut, udp_packet(kClient, {kRouter, 1})), Drop::kHostLimit) << "a permit counts";
    EXPECT_EQ(seen_as(rig, kClient), stream);
    seen_as(rig, host_number(1 + failed_over));
  }
  // For longer than any entry may be idle.
  for (int hour = 0; hour < 15 * 24; hour++) {
    rig.pass_time(3600'000);
    rig.sweep();
    ASSERT_TRUE(rig.passes(kIn, tcp_packet(kServer, connection, kAck)));
  }
  for (uint16_t port : {1, 2}) seen_as(rig, host_number(0, port));
  EXPECT_EQ(rig.send(kOut, udp_packet(host_number(0, 3), kServer)), Drop::kHostLimit);
  rig.pass_time(kTimeouts.tcp + 1);
  rig.sweep();
  EXPECT_EQ(rig.copy.four->hosts.size(), 0);
}

}  // namespace
}  // namespace flowkeel::test
