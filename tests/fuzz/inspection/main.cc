// The flow layer, and everything that parses payloads or tokens. The input's last byte chooses which.
#include "tests/fuzz/packets/script.hh"
#include "tests/support/dpi_rig.hh"

#include <flowkeel/dpi/blindbox/peer.hh>
#include <flowkeel/dpi/blindbox/referee.hh>

namespace flowkeel::test {
namespace {

tcp::Side next_side(Script& script) { return script.ConsumeBool() ? tcp::kServer : tcp::kClient; }

const TestRules& next_rules(Script& script) {
  static const TestRules window;
  static const TestRules delimiter(40, "delimiter");
  return script.ConsumeBool() ? delimiter : window;
}

std::string next_text(Script& script) {
  using namespace std::literals;
  static constexpr std::string_view kParts[] = {"GET /bad HTTP/1.1\r\n",
                                                "GET /a HTTP/1.1\r\nHost: a\r\n\r\n",
                                                "POST /a HTTP/1.1\r\n",
                                                "HEAD / HTTP/1.0\r\n",
                                                "CONNECT a:1 HTTP/1.1\r\n",
                                                "HTTP/1.1 200 OK\r\n",
                                                "HTTP/1.1 100 Continue\r\n",
                                                "HTTP/1.1 101 S\r\n",
                                                "Host: a\r\n",
                                                "Content-Length: 4\r\n",
                                                "Transfer-Encoding: chunked\r\n",
                                                "Content-Encoding: gzip\r\n",
                                                "Vary: Host\r\n",
                                                "Content-Encoding: deflate\r\n",
                                                "Cache-Control: max-age=9\r\n",
                                                "Upgrade: a\r\n",
                                                "\r\n",
                                                "4\r\nopen\r\n",
                                                "0\r\n\r\n",
                                                "evil",
                                                "open",
                                                "\x1f\x8b\x08\0\0\0\0\0\0\3"sv,
                                                "\x16\x03\x01\0\x40\1\0\0\x3c\3\3"sv};
  std::string text;
  for (int parts = script.ConsumeIntegralInRange(1, 6); parts > 0; parts--)
    text += script.ConsumeBool() ? script.ConsumeRandomLengthString(200)
                                 : std::string(script.PickValueInArray(kParts));
  return text;
}

Buffer next_segment(Script& script, Talk& talk, tcp::Side side, int64_t near) {
  if (script.ConsumeBool()) talk.acked[side] += script.ConsumeIntegral<int8_t>();
  const int64_t offset =
      near + (script.ConsumeBool() ? script.ConsumeIntegral<int16_t>() : script.ConsumeIntegral<int8_t>());
  const uint8_t flags = script.ConsumeBool() ? script.ConsumeIntegral<uint8_t>() : kAck;
  const std::string text(script.ConsumeIntegralInRange(0, 1500), script.PickValueInArray({'a', 'b'}));
  Buffer packet = talk.segment(side, offset, text, flags);
  return script.ConsumeBool() ? changed(script, packet) : packet;
}

// A replica follows whatever segments do to the state, and connections that have gone hold no buffer.
void fuzz_tracker(Script& script) {
  TcpRig rig(32 << 10);
  rig.settings.enforce = script.ConsumeBool();
  rig.settings.midstream = !rig.settings.enforce && script.ConsumeBool();
  rig.settings.buffer = {4096, script.PickValueInArray({0U, 100U, 1U << 16})};
  rig.collect();
  rig.events.on(tcp::kReceived, [](tcp::Stream& stream) { stream.fragments(stream.side()); });
  if (script.ConsumeBool()) rig.open();
  while (script.remaining_bytes() > 0) {
    const tcp::Side side = next_side(script);
    rig.take(side, script.ConsumeBool() ? next_packet(script)
                                        : next_segment(script, rig, side, rig.read[side].size()));
  }
  std::vector<FlowKey6> keys;
  rig.own.for_each([&](const tcp::Connection& connection, uint32_t) { keys.push_back(connection.key); });
  rig.head.set_time(rig.head.now() + kTimeouts.tcp + 1);
  for (const FlowKey6& key : keys) rig.own.visit(key, 0, nullptr);
  EXPECT_EQ(rig.own.buffered(), 0U);
}

// With an honest provider, no keyword gets through. With any, nothing crashes.
void fuzz_inspector(Script& script) {
  const TestRules& rules = next_rules(script);
  DpiRig rig(rules);
  const bool honest = script.ConsumeBool();
  rig.carries = [&](Buffer& datagram) {
    if (honest || !script.ConsumeBool()) return true;
    const dpi::Pipe::Arrival arrival = dpi::Pipe::read(datagram).value();
    Buffer bytes(arrival.bytes.begin(), arrival.bytes.end());
    if (!bytes.empty())
      bytes[script.ConsumeIntegral<uint16_t>() % bytes.size()] = script.ConsumeIntegral<uint8_t>();
    dpi::Pipe::Header header = arrival.header;
    if (script.ConsumeBool())
      (script.ConsumeBool() ? header.offset : header.received) += script.ConsumeIntegral<int8_t>();
    datagram = dpi::Pipe::datagram(arrival.key, header, bytes);
    return script.ConsumeBool();
  };
  uint16_t port = 5000;
  rig.open(port);
  while (script.remaining_bytes() > 0) {
    const tcp::Side side = next_side(script);
    const int step = script.ConsumeIntegralInRange(0, 9);
    if (step == 9) rig.open(++port);
    if (step == 8) rig.replace_detector();
    if (step == 7) rig.take(side, next_segment(script, rig, side, rig.sent[side]));
    if (step < 7) rig.say(side, next_text(script));
    if (honest && !rules.profile->format.delimited)
      EXPECT_EQ(rig.delivered[side].find("evil"), std::string::npos);
  }
}

Buffer taken(dpi::ByteQueue& queue, Script* tamperer) {
  Buffer bytes(queue.bytes().begin(), queue.bytes().end());
  queue.drop(bytes.size());
  if (tamperer != nullptr && !bytes.empty() && tamperer->ConsumeBool())
    bytes[tamperer->ConsumeIntegral<uint16_t>() % bytes.size()] = tamperer->ConsumeIntegral<uint8_t>();
  return bytes;
}

// However their records cross, honest endpoints agree on the tokens.
void fuzz_blindbox(Script& script) {
  const TestRules& rules = next_rules(script);
  Script* tamperer = script.ConsumeBool() ? &script : nullptr;
  dpi::Peer client(tcp::kClient, *rules.profile, rules.keys, {1, 2});
  dpi::Peer server(tcp::kServer, *rules.profile, rules.keys, {1, 2});
  dpi::Referee referee(rules.rules);
  try {
    while (script.remaining_bytes() > 0) {
      const tcp::Side side = next_side(script);
      auto [from, to] = side == tcp::kClient ? std::pair(&client, &server) : std::pair(&server, &client);
      if (from->may_send()) from->send(dpi::bytes_of(next_text(script)));
      if (script.ConsumeBool()) continue;
      const Buffer tokens = taken(from->tokens, tamperer);
      referee.take(side, fenced(tokens));
      to->take_tokens(tokens);
      to->take_records(taken(from->records, tamperer));
    }
  } catch (const dpi::Error& error) {
    EXPECT_TRUE(tamperer != nullptr || std::string_view(error.what()).find("HTTP") != std::string_view::npos)
        << error.what();
  }
}

}  // namespace
}  // namespace flowkeel::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace flowkeel::test;
  GTEST_FLAG_SET(break_on_failure, true);
  Script script(data, size);
  script.PickValueInArray({fuzz_tracker, fuzz_inspector, fuzz_blindbox})(script);
  return 0;
}
