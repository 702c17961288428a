// Reading and printing rule files.
#include "tests/support/firewall_rig.hh"
#include "tests/support/packets6.hh"

namespace flowkeel::test {
namespace {

std::string printed(std::string_view text) { return to_text(policy::read_policy(text, "f")); }

TEST(Rules, TheFirstMatchDecidesAndTheDefaultIsToDrop) {
  auto accepts = [](Direction direction, const Buffer& packet) {
    return FirewallRig(
               "drop tcp to port 25\n"
               "accept outbound tcp from 198.18.1.0/24 port 1024-65535 to any\n"
               "accept inbound udp to 198.18.1.1 port 53\n"
               "accept protocol 47\n")
        .passes(direction, packet);
  };
  EXPECT_TRUE(accepts(kOut, tcp_packet(kClient, kServer, kSyn)));
  EXPECT_TRUE(accepts(kOut, tcp_packet({kClient.host, 1024}, kServer, kSyn)));
  EXPECT_FALSE(accepts(kOut, tcp_packet({kClient.host, 1023}, kServer, kSyn)));
  EXPECT_FALSE(accepts(kOut, tcp_packet(kClient, {kServer.host, 25}, kSyn)));
  EXPECT_FALSE(accepts(kOut, tcp_packet({kRouter, 5000}, kServer, kSyn)));
  EXPECT_FALSE(accepts(kOut, udp_packet(kClient, kServer)));
  EXPECT_FALSE(accepts(kIn, tcp_packet(kClient, kServer, kSyn)));
  EXPECT_TRUE(accepts(kIn, udp_packet(kServer, {kClient.host, 53})));
  EXPECT_TRUE(accepts(kIn, ip_packet(kServer.host, kClient.host, 47, Buffer(8), 4)));
}

TEST(Rules, UntidyFilesGiveTheSamePolicy) {
  const char* own = "drop tcp to port 25\naccept\n";
  const char* list =
      "set blocked 198.18.0.0/23\nset blocked fd00::/8\ndrop from @blocked\ndrop to @blocked\naccept\n";
  const char* filters =
      "option every-packet\naccept from 198.18.0.0/24 to 0.0.0.0/0 to port 80-81 flags ack/ack tcp\n";
  const std::pair<const char*, const char*> cases[] = {
      {"drop tcp to any port 25\r\naccept\r\n", own},
      {"drop tcp to any port 0X19\raccept", own},
      {"\xef\xbb\xbf# r\xc3\xa8gles\n\n\t DROP  Tcp\tto ANY port 25#smtp\n \nAccept  ", own},
      {"198.18.0.0/24\n198.18.1.0/24\nfd00::/8", list},
      {"\xef\xbb\xbf; List\r\n\r\nFD00::/8 ; SBL1\r\n\t198.18.1.7/23# host bits\r\n198.18.0.9\r\n", list},
      {"@198.18.0.0/24\t0.0.0.0/0\t0 : 65535\t80 : 81\t0x06/0xFF\t0x1000/0x1000\t\n", filters},
      {"\xef\xbb\xbf# Set\r\n\r\n@198.18.0.0/24 0.0.0.0/0 0:65535 80 :81 0X06/0Xff 0x1000/0x1000 # web\r\n",
       filters}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(printed(text), expected) << text;
}

TEST(Rules, EveryStatementPrintsAsItWasMeant) {
  const char* text = R"(option every-packet
option pickup
set empty
set hosts 198.18.0.1-198.18.0.5
set hosts fd00::1
set web 80
stage raw default accept
mark 4/12 inbound ipv6 next-header not 0 dscp 46 ttl 1-5 length 0-99 vlan 7
reject with admin-prohibited icmp type 3/1,8,10-12 state new,invalid
goto rest marked not 4/4 reply
stage filter default drop
jump rest from not 198.18.9.0/24,@hosts,@empty limit over 3/minute burst 9
chain rest
accept tcp flags syn/fin+syn+rst+ack to port not 22,@web timeout 60 name "a \"b\" \\ # c"
count protocol not 6,17 from not any
return
)";
  EXPECT_EQ(printed(text), text);
}

TEST(Rules, AnErrorGivesLineAndCause) {
  std::string deep = "jump c0\n", doubling = deep;
  for (int i = 0; i < 200; i++)
    deep += "chain c" + std::to_string(i) + "\njump c" + std::to_string(i + 1) + "\n";
  for (int i = 0; i < 40; i++) {
    std::string jump = "jump c" + std::to_string(i + 1) + "\n";
    doubling.append("chain c").append(std::to_string(i)).append("\n").append(jump).append(jump);
  }
  std::string too_many;
  for (size_t i = 0; i <= policy::kMostRules; i++) too_many += "drop\n";
  const std::tuple<std::string, size_t, const char*> cases[] = {
      {"accept\r\n\r\nallow\r\n", 3, "found 'allow', expected 'accept' or 'drop'"},
      {"#\raccept from", 2, "found nothing"},
      {"# nothing\n", 1, "no rules"},
      {"accept from 198.18.1.0/33", 1, "'198.18.1.0/33'"},
      {"accept from 198.18.1.7/24", 1, "198.18.1.0/24"},
      {"accept to 198.18.1.7/0", 1, "0.0.0.0/0"},
      {"accept to fd00::1/64", 1, "fd00::/64"},
      {"accept to 198.18.1.7-fd00::1", 1, "an address"},
      {"accept to any port 22", 1, "'tcp' or 'udp'"},
      {"accept protocol 6-17 to any port 22", 1, "'tcp' or 'udp'"},
      {"accept udp flags syn/syn", 1, "must say 'tcp'"},
      {"accept type 8", 1, "'icmp' or 'icmpv6'"},
      {"accept tcp to any port 80,,443", 1, "found nothing"},
      {"accept tcp to any port 80,", 1, "found nothing"},
      {"accept tcp to any port 90-80", 1, "'90-80'"},
      {"accept protocol 256", 1, "0 to 255"},
      {"accept limit 0/second", 1, "a rate"},
      {"drop timeout 5", 1, "only an 'accept'"},
      {"accept name \"open", 1, "closing quote"},
      {"accept to @late\nset late 198.18.0.1", 1, "earlier line"},
      {"set s 1\naccept ttl @s\nset s 2", 3, "after a rule has used it"},
      {"set s 256\naccept ttl @s", 2, "above 255"},
      {"set s 1\naccept to @s", 2, "addresses are needed"},
      {"set s 1 198.18.0.1", 1, "like the rest"},
      {"accept\njump nowhere", 2, "no chain nowhere"},
      {"chain a\naccept", 1, "no stage"},
      {"drop\nchain a\nchain a", 3, "already a chain a"},
      {"drop\nchain a\njump b\nchain b\ngoto a", 5, "loop"},
      {deep + "chain c200", 255, "128 deep"},
      {doubling + "chain c40", 58, "10000000 rules"},
      {"198.18.0.0/24\naccept", 2, "found 'accept', expected an address"},
      {"@198.18.0.0/24 0.0.0.0/0 0 : 65535 80 0x06/0xFF", 1, "a range of ports"},
      {"@0.0.0.0/0 0.0.0.0/0 0 : 1 0 : 1 0x00/0x00 0x1000/0x1000", 1, "one protocol"},
      {"# Generated\n*filter\n", 2, "iptables rule set; convert it with 'flowkeel rules convert'"},
      {"#!/usr/sbin/nft -f\n\nflush ruleset\n", 3, "nftables rule set"},
      {"accept \x1b[2J", 1, "'?[2J'"},
      {"\xff\xfe"
       "a",
       1, "UTF-16"},
      {too_many, policy::kMostRules + 1, "at most 250000"},
      {std::string(policy::kLargestFile + 1, ' '), 1, "64 MiB"}};
  for (const auto& [text, line, cause] : cases) {
    std::string message = "accepted";
    try {
      policy::read_policy(text, "f");
    } catch (const policy::Error& error) {
      message = error.what();
    }
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "f:" + std::to_string(line) + ": ", message);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, cause, message);
  }
}

TEST(Rules, ABlockListDropsItsHostsAtEitherEnd) {
  FirewallRig rig("198.18.2.2\nfd00:bad::/32\n");
  End6 good{address6("fd00:1::1"), 5000}, bad{address6("fd00:bad:ffff::1"), 53};
  EXPECT_EQ(rig.send(kOut, udp_packet(kClient, kStranger)), Drop::kPolicy);
  EXPECT_EQ(rig.send(kIn, udp_packet(kStranger, kClient)), Drop::kPolicy);
  EXPECT_EQ(rig.send(kOut, udp_packet(good, bad)), Drop::kPolicy);
  EXPECT_EQ(rig.send(kIn, udp_packet(bad, good)), Drop::kPolicy);
  EXPECT_TRUE(rig.passes(kIn, udp_packet(kServer, kClient)));
  EXPECT_TRUE(rig.passes(kIn, udp_packet(End6{address6("fd00:bae::"), 53}, good)));
}

}  // namespace
}  // namespace flowkeel::test
