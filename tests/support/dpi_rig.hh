// A KeywordMatch gateway and its detector, joined by hand.
#pragma once

#include "tests/support/private_rig.hh"
#include "tests/support/tcp_rig.hh"

#include <flowkeel/dpi/detect/service.hh>
#include <flowkeel/dpi/gateway/inspector.hh>
#include <flowkeel/dpi/tokens/document.hh>

namespace flowkeel::test {

// Rule 1 resets on "evil" in the payload, 2 on "/bad" in a URI, and 3, once "open" has opened a response's body, on
// "open" and a number. Port 80 is cached.
struct TestRules {
  explicit TestRules(int token_bits = 64, const char* tokens = "window") {
    body = nlohmann::json::parse(R"({
      "id": "00112233445566778899aabbccddeeff", "descriptions": [], "pieces": [0, 1, 2],
      "format": {"window": 1024, "pieces": 3, "streams": [
        {"buffer": "payload", "length": 4, "nocase": false, "trigger": false},
        {"buffer": "http.uri", "length": 4, "nocase": true, "trigger": false},
        {"buffer": "http.response_body", "length": 4, "nocase": false, "trigger": true}]},
      "selectors": [{"both_ways": false, "inside": false, "sides": ["client", "server"], "streams": [0, 1, 2],
        "buffers": ["payload", "http.uri", "http.response_body", "http.header", "http.request_body", "tls.sni", "site"],
        "copies": ["http.response_body"],
        "source": {"ports": [[0, 65535]],
                   "addresses": [["00000000000000000000000000000000", "ffffffffffffffffffffffffffffffff"]]}}],
      "rules": [
        {"number": 1, "action": "reset", "selector": 0, "anchors": [0],
         "checks": [{"buffer": "payload", "keywords": [{"length": 4, "parts": [[0, 0]]}]}]},
        {"number": 2, "action": "reset", "selector": 0, "anchors": [1],
         "checks": [{"buffer": "http.uri", "keywords": [{"length": 4, "parts": [[1, 0]]}]}]},
        {"number": 3, "action": "reset", "selector": 0, "anchors": [2],
         "checks": [{"buffer": "http.response_body", "regex": "6f70656e5c64", "flags": ""}]}]})");
    body["format"].update({{"token_bits", token_bits}, {"tokens", tokens}});
    nlohmann::json& selectors = body["selectors"];
    selectors[0]["destination"] = selectors[0]["source"];
    selectors[1] = selectors[0];
    selectors[1]["cache"] = true;
    const dpi::Block check = keys.check();
    body["check"] = fmt::format("{:02x}", fmt::join(std::bit_cast<std::array<uint8_t, 16>>(check), ""));
    profile = dpi::Profile::of({body, ""});
    std::string payload;
    for (size_t i = 0; i < kPieces.size(); i++) {
      const dpi::Block key = key_of(i, kPieces[i]);
      payload.append(reinterpret_cast<const char*>(&key), sizeof key);
    }
    rules = dpi::Rules::of({body, payload});
  }

  dpi::Block key_of(size_t stream, std::string_view text) const {
    return dpi::aes_with(keys.of_stream(profile->format.streams[stream]))(
        load<uint32_t>(dpi::bytes_of(text).data()));
  }

  static constexpr std::array<std::string_view, 3> kPieces = {"evil", "/bad", "open"};
  privacy::Keys site = keys_of();
  dpi::RuleKeys keys{dpi::token_key_of(site), dpi::block_from_hex("00112233445566778899aabbccddeeff")};
  nlohmann::json body;
  std::shared_ptr<const dpi::Profile> profile;
  std::shared_ptr<const dpi::Rules> rules;
};

struct DpiRig : Talk {
  explicit DpiRig(const TestRules& own, size_t detector_memory = 1 << 20)
      : rules(own), memory(detector_memory) {
    settings.enforce = settings.checksums = true;
    tracker.declare([&](const char* name, Object& object) { state.add(name, object); });
    EXPECT_TRUE(tracker.allocate(16, 1 << 20));
    inspector.attach(tracker);
    inspector.install({address6("fc00::1"), address6("fc00::2")}, rules.site, rules.profile);
    replace_detector();
  }

  void replace_detector() {
    service.emplace().install({address6("fc00::2"), 1280, memory, 1 << 20}, rules.rules);
  }

  void take(tcp::Side side, const Buffer& packet) {
    const std::span<uint8_t> copy = fenced(packet);
    if (inspector.intercept(Direction(side), copy)) return;
    const tcp::Tracker::Outcome outcome = tracker.take(Direction(side), copy);
    if (outcome.drop == Drop::kNone && !outcome.held)
      tracker.outbox.push_back({Direction(side), {copy.begin(), copy.end()}});
  }
  void open(uint16_t port = 5000) {
    key = mapped(test::key_of({kClient.host, port}, kServer, ip::kTcp));
    sent = acked = {};
    delivered = {};
    reset = false;
    for (const auto& [side, packet] : handshake()) take(side, packet);
    run();
  }
  void say(tcp::Side side, std::string_view text) {
    take(side, segment(side, sent[side], text));
    sent[side] += text.size();
    run();
  }

  // Lets `rounds` times 20 ms pass. What comes out is acknowledged by the next segment the other way.
  void run(int rounds = 4) {
    for (; rounds > 0; rounds--) {
      now += 20;
      inspector.set_time(now, 1'800'000'000'000'000 + uint64_t{now} * 1000);
      inspector.flush();
      std::vector<Buffer> answers;
      for (Buffer& datagram : std::exchange(inspector.datagrams, {})) {
        if (carries(datagram)) service->take(fenced(datagram), now, 0);
      }
      service->flush(now, answers);
      for (Buffer& answer : answers) {
        if (carries(answer)) inspector.take_channel(fenced(answer));
      }
    }
    for (const auto& [port, packet] : std::exchange(tracker.outbox, {})) {
      tcp::Segment out;
      if (read_segment(packet, out) != Drop::kNone) continue;
      reset = reset || out.has(kRst);
      std::string& text = delivered[index(port)];
      if (out.sequence == static_cast<uint32_t>(kFirst[index(port)] + text.size()))
        text += dpi::text_of(out.payload);
      acked[1 - index(port)] = text.size();
    }
  }

  const TestRules& rules;
  const size_t memory;
  std::function<bool(Buffer&)> carries = [](Buffer&) { return true; };
  std::array<uint64_t, 2> sent{};
  std::array<std::string, 2> delivered;  // by the side that sent it
  bool reset = false;
  Millis now = 1;
  Partition state;
  tcp::Settings settings;
  tcp::Events events;
  dpi::Inspector inspector{events};
  dpi::Inspector::Tracker tracker{settings, events};
  std::optional<dpi::Service> service;
};

}  // namespace flowkeel::test
