#include "tests/support/dpi_rig.hh"
#include "tests/support/random.hh"

namespace flowkeel::test {
namespace {

constexpr std::string_view kGet = "GET /page HTTP/1.1\r\nHost: a\r\n\r\n";

std::string response(std::string_view fields, std::string_view body = "the body") {
  return fmt::format("HTTP/1.1 200 OK\r\n{}\r\nContent-Length: {}\r\n\r\n{}", fields, body.size(), body);
}

TEST(Inspection, NothingPassesWithoutAVerdict) {
  const TestRules rules;
  DpiRig rig(rules);
  rig.open();
  rig.carries = [](Buffer&) { return false; };
  rig.say(tcp::kClient, "harmless");
  rig.run(200);
  EXPECT_EQ(rig.delivered[tcp::kClient], "");
  rig.carries = [](Buffer&) { return true; };
  rig.run(100);
  EXPECT_EQ(rig.delivered[tcp::kClient], "harmless");
}

TEST(Inspection, NoKeywordPassesLossOrAForgetfulDetector) {
  const TestRules rules;
  for (uint64_t seed = 1; seed <= 60; seed++) {
    Random random(seed);
    DpiRig rig(rules);
    rig.carries = [&](Buffer&) { return random.below(5) != 0; };
    rig.open();
    const bool marked = seed % 2 == 0;
    const std::string text =
        std::string(random.below(5000), 'e') + (marked ? "evil" : "evi!") + "and the rest";
    for (size_t at = 0, size = 0; at < text.size(); at += size) {
      size = text.size() - at < 30 ? 1 + random.below(3)
                                   : 1 + random.below(std::min<size_t>(1400, text.size() - at));
      rig.say(tcp::kClient, text.substr(at, size));
      if (random.below(4) == 0) rig.replace_detector();
    }
    rig.run(1000);
    EXPECT_EQ(rig.reset, marked) << seed;
    EXPECT_EQ(rig.delivered[tcp::kClient].find("evil"), std::string::npos) << seed;
    EXPECT_TRUE(marked || rig.delivered[tcp::kClient] == text) << seed;
  }
}

TEST(Inspection, AKeyOpensOnlyTheFlowThatHadTheTrigger) {
  const TestRules rules;
  DpiRig rig(rules);
  uint16_t port = 5000;
  for (auto [body, opened, reset] : {std::tuple{"ope7 pen7", 0U, false},
                                     {"open x7", 1U, false},
                                     {"no 7", 1U, false},
                                     {"open7", 2U, true}}) {
    rig.open(port++);
    rig.say(tcp::kClient, kGet);
    rig.say(tcp::kServer, response("Server: a", body));
    EXPECT_EQ(std::pair(rig.service->counters.opened, rig.reset), std::pair(uint64_t{opened}, reset)) << body;
  }
}

// Whether a second client gets the first one's response.
bool is_cached(
    std::string_view fields, std::string_view request = kGet, int rounds = 0,
    const std::function<bool(Buffer&)>& carries = [](Buffer&) { return true; }) {
  static const TestRules rules;
  DpiRig rig(rules);
  rig.open();
  rig.say(tcp::kClient, kGet);
  rig.say(tcp::kServer, response(fields));
  rig.run(4 + rounds);
  rig.carries = carries;
  rig.open(5001);
  rig.say(tcp::kClient, request);
  rig.run();
  const bool hit = rig.delivered[tcp::kServer].ends_with("\r\n\r\nthe body");
  EXPECT_EQ(rig.delivered[tcp::kClient], hit ? "" : request);
  return hit;
}

TEST(WebCache, ServesOnlyWhatIsFreshSharedAndAskedFor) {
  constexpr std::string_view kFresh = "Cache-Control: max-age=5";
  EXPECT_TRUE(is_cached(kFresh));
  EXPECT_FALSE(is_cached(kFresh, kGet, 300));
  for (const char* fields :
       {"Server: a", "Cache-Control: private, max-age=5", "Cache-Control: max-age=5\r\nAge: 5",
        "Cache-Control: max-age=5\r\nSet-Cookie: a=b", "Cache-Control: max-age=5\r\nVary: *"})
    EXPECT_FALSE(is_cached(fields)) << fields;
  for (const char* rest : {"b", "a\r\nCookie: a=b", "a\r\nCache-Control: no-cache", "a\r\nRange: bytes=0-1"})
    EXPECT_FALSE(is_cached(kFresh, fmt::format("GET /page HTTP/1.1\r\nHost: {}\r\n\r\n", rest))) << rest;
}

TEST(WebCache, AnObjectThatTheProviderHasChangedIsAMiss) {
  bool changed = false;
  EXPECT_FALSE(is_cached("Cache-Control: max-age=5", kGet, 0, [&](Buffer& datagram) {
    const dpi::Pipe::Arrival arrival = dpi::Pipe::read(datagram).value();
    Buffer bytes(arrival.bytes.begin(), arrival.bytes.end());
    if (arrival.key.source() != address6("fc00::2") || bytes.size() < 100) return true;
    bytes[bytes.size() / 2] ^= 1;
    datagram = dpi::Pipe::datagram(arrival.key, arrival.header, bytes);
    return changed = true;
  }));
  EXPECT_TRUE(changed);
}

}  // namespace
}  // namespace flowkeel::test
