// Whatever frames a side's gateway gets, only sound IP headers enter the chain.
#include "tests/fuzz/packets/script.hh"

#include <flowkeel/edge/gateway.hh>

namespace flowkeel::test {
namespace {

constexpr Mac kOwnMac{2, 0xfc, 0, 0, 0, 1}, kPeerMac{2, 0, 0, 0, 1, 9};
const Ipv4 kOwnAddress = address("198.18.1.254");
const Ipv6 kOwnAddress6 = address6("fd00:1::fe");

struct Wire : edge::Gateway::Host {
  void turn_back(Bytes packet) override { EXPECT_EQ(check_ip_lengths(packet), Drop::kNone); }
  void send_frame(Bytes frame) override { EXPECT_LE(frame.size(), ether::kSize + 1500); }
  bool active() override { return true; }
  edge::Gateway::Clock now() override { return clock; }

  edge::Gateway::Clock clock = 1000;
};

Buffer in_frame(unsigned type, const Buffer& body) {
  Buffer frame(ether::kSize);
  store(frame.data(), kOwnMac);
  store(&frame[6], kPeerMac);
  put16(frame, 12, type);
  frame.insert(frame.end(), body.begin(), body.end());
  return frame;
}

Buffer next_arp(Script& script) {
  Buffer body = {0, 1, 8, 0, 6, 4, 0, script.ConsumeIntegralInRange<uint8_t>(1, 2)};
  body.resize(28);
  store(&body[8], kPeerMac);
  store(&body[14], kClient.host);
  store(&body[24], kOwnAddress);
  return changed(script, in_frame(0x0806, body));
}

Buffer next_discovery(Script& script) {
  const bool asks = script.ConsumeBool();
  Buffer body(24);
  store(body.data(), asks ? kOwnAddress6 : kInside6.host);
  put16(body, 16, asks ? 0x0101 : 0x0201);
  store(&body[18], kPeerMac);
  Buffer packet = icmp_packet(kInside6.host, kOwnAddress6, asks ? 135 : 136, 0, body);
  packet[ip6::kHopLimit] = 255;
  return changed(script, packet);
}

}  // namespace

void fuzz_gateway(Script& script) {
  edge::Gateway::Settings settings;
  settings.ether = kOwnMac;
  settings.ipv4 = {{{kOwnAddress, 24}}, {{{}, kClient.host}}, {{kPublic, 32}}};
  settings.ipv6 = {{{kOwnAddress6, 64}}, {}, {}};
  settings.reassembles = script.ConsumeBool();
  Wire wire;
  edge::Gateway gateway(settings, wire);
  while (script.remaining_bytes() > 0) {
    const int kind = script.ConsumeIntegralInRange(0, 4);
    if (kind == 4) {
      wire.clock += script.ConsumeIntegral<uint16_t>();
      gateway.tick();
      continue;
    }
    Buffer frame = kind == 3 ? next_arp(script) : kind == 2 ? next_discovery(script) : next_packet(script);
    if (kind == 1) {
      Buffer header(gateway.header_size());
      gateway.prepare(fenced(frame), header.data());
      continue;
    }
    if (kind != 3) frame = in_frame(is_ipv6(frame) ? 0x86dd : 0x0800, frame);
    if (Bytes entering = gateway.receive(fenced(frame)); !entering.empty())
      EXPECT_EQ(check_ip_lengths(entering), Drop::kNone);
  }
}

}  // namespace flowkeel::test
