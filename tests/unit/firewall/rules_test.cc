// Flowkeel's own rule format.
#include "tests/support/firewall_rig.hh"

namespace flowkeel::test {
namespace {

TEST(Rules, TheFirstMatchDecidesAndTheDefaultIsToDrop) {
  Rules rules;
  ASSERT_FALSE(
      rules.parse("drop tcp to port 25\n"
                  "accept outbound tcp from 198.18.1.0/24 port 1024-65535 to any\n"
                  "accept inbound udp to 198.18.1.1 port 53\n"
                  "accept protocol 47\n"));
  EXPECT_TRUE(rules.accepts(kOut, key_of(kClient, kServer, ip::kTcp)));
  EXPECT_TRUE(rules.accepts(kOut, key_of({kClient.host, 1024}, kServer, ip::kTcp)));
  EXPECT_FALSE(rules.accepts(kOut, key_of({kClient.host, 1023}, kServer, ip::kTcp)));
  EXPECT_FALSE(rules.accepts(kOut, key_of(kClient, {kServer.host, 25}, ip::kTcp)));
  EXPECT_FALSE(rules.accepts(kOut, key_of({kRouter, 5000}, kServer, ip::kTcp)));
  EXPECT_FALSE(rules.accepts(kOut, key_of(kClient, kServer, ip::kUdp)));
  EXPECT_FALSE(rules.accepts(kIn, key_of(kClient, kServer, ip::kTcp)));
  EXPECT_TRUE(rules.accepts(kIn, key_of(kServer, {kClient.host, 53}, ip::kUdp)));
  EXPECT_TRUE(rules.accepts(kIn, key_of(kServer, kClient, 47)));
}

TEST(Rules, ReadUntidyFiles) {
  for (const char* text : {"drop tcp to any port 25\r\naccept\r\n", "drop tcp to any port 25\raccept",
                           "\xef\xbb\xbf# r\xc3\xa8gles\n\n\t DROP  Tcp\tto ANY port 25#smtp\n \nAccept  "}) {
    Rules rules;
    ASSERT_FALSE(rules.parse(text)) << text;
    EXPECT_EQ(rules.size(), 2);
    EXPECT_FALSE(rules.accepts(kOut, key_of(kClient, {kServer.host, 25}, ip::kTcp)));
    EXPECT_TRUE(rules.accepts(kOut, key_of(kClient, kServer, ip::kTcp)));
  }
}

TEST(Rules, AnErrorGivesLineAndCauseAndAddsNothing) {
  std::string too_many;
  for (size_t i = 0; i <= Rules::kMostRules; i++) too_many += "drop\n";
  const std::tuple<std::string, size_t, const char*> cases[] = {
      {"accept\r\n\r\nallow\r\n", 3, "found 'allow', expected 'accept' or 'drop'"},
      {"#\raccept from", 2, "found nothing"},
      {"accept from 198.18.1.0/33", 1, "'198.18.1.0/33'"},
      {"accept from 198.18.1.7/24", 1, "198.18.1.0/24"},
      {"accept to 198.18.1.7/0", 1, "0.0.0.0/0"},
      {"accept to ::1", 1, "IPv4"},
      {"accept to any port 22", 1, "'tcp' or 'udp'"},
      {"accept tcp to any port 80,443", 1, "'80,443'"},
      {"accept tcp to any port 90-80", 1, "'90-80'"},
      {"accept protocol 256", 1, "0 to 255"},
      {"accept tcp outbound", 1, "found 'outbound'"},
      {"accept \x1b[2J", 1, "'?[2J'"},
      {"\xff\xfe"
       "a",
       1, "UTF-16"},
      {too_many, Rules::kMostRules + 1, "at most 10000"},
      {std::string(Rules::kLargestFile + 1, ' '), 1, "1 MiB"}};
  for (const auto& [text, line, cause] : cases) {
    Rules rules;
    RuleError error = rules.parse(text).value_or(RuleError{0, "accepted"});
    EXPECT_EQ(error.line, line) << cause;
    EXPECT_PRED_FORMAT2(testing::IsSubstring, cause, error.cause);
    EXPECT_EQ(rules.size(), 0);
  }
}

}  // namespace
}  // namespace flowkeel::test
