// A gateway on a link with one host.
#pragma once

#include "tests/support/fence.hh"
#include "tests/support/random.hh"
#include "tests/unit/edge/pieces.hh"

#include <flowkeel/edge/gateway.hh>

#include <gtest/gtest.h>

namespace flowkeel::test {

using edge::Gateway;
using Frames = std::vector<Buffer>;

inline constexpr Mac kVirtualMac{2, 0xfc, 0, 0, 0, 1}, kPhysicalMac{2, 0, 0, 0, 1, 1},
    kHostMac{2, 0, 0, 0, 1, 9};
inline const Ipv4 kOwn = address("198.18.1.254");
inline const End kNear{address("198.18.1.9"), 1000};
inline const End kFar{address("198.19.0.1"), 2000};

// The parameter is the VLAN.
class GatewayRig : public testing::TestWithParam<uint16_t>, public Gateway::Host {
 protected:
  explicit GatewayRig(Gateway::Settings settings) : gateway(on_this_link(std::move(settings)), *this) {}

  static Gateway::Settings on_this_link(Gateway::Settings settings) {
    settings.ether = kVirtualMac;
    settings.physical = kPhysicalMac;
    settings.vlan = GetParam();
    return settings;
  }

  void turn_back(Bytes packet) override { turned.emplace_back(packet.begin(), packet.end()); }
  void send_frame(Bytes frame) override { sent.emplace_back(frame.begin(), frame.end()); }
  bool active() override { return speaking; }
  Gateway::Clock now() override { return clock; }

  Frames take() { return std::exchange(sent, {}); }

  static Buffer framed(const Mac& to, const Mac& from, unsigned type, const Buffer& body, bool pad = true) {
    size_t header = GetParam() == 0 ? 14 : 18;
    Buffer frame(std::max<size_t>(header + body.size(), pad ? 60 : 0));
    store(&frame[0], to);
    store(&frame[6], from);
    put16(frame, 12, 0x8100);
    if (GetParam() != 0) put16(frame, 14, GetParam());
    put16(frame, header - 2, type);
    std::ranges::copy(body, frame.begin() + header);
    return frame;
  }

  static Buffer arp(uint8_t operation, const Mac& from, Ipv4 sender, const Mac& to, Ipv4 target) {
    Buffer body = {0, 1, 8, 0, 6, 4, 0, operation};
    body.resize(28);
    store(&body[8], from);
    store(&body[14], sender);
    if (operation == 2) store(&body[18], to);
    store(&body[24], target);
    return framed(to, from, 0x0806, body);
  }

  static Buffer request_for(Ipv4 target) { return arp(1, kVirtualMac, kOwn, kBroadcastMac, target); }
  static unsigned type_of(uint8_t first_byte) { return first_byte >> 4 == 6 ? 0x86dd : 0x0800; }
  static Buffer arriving(const Buffer& packet) {
    return framed(kVirtualMac, kHostMac, type_of(packet[0]), packet);
  }

  // Returns what enters the chain.
  Buffer receive(const Buffer& frame) {
    Bytes entering = gateway.receive(fenced(frame));
    return {entering.begin(), entering.end()};
  }

  void transmit(const Buffer& packet) {
    Buffer frame(gateway.header_size());
    if (!gateway.prepare(fenced(packet), frame.data())) return;
    frame.insert(frame.end(), packet.begin(), packet.end());
    sent.push_back(frame);
  }

  // The IP packets sent since the last look. All must be for the host, and from the physical address.
  Frames take_packets() {
    Frames packets;
    for (const Buffer& frame : take()) {
      auto start = frame.begin() + gateway.header_size();
      EXPECT_EQ(Buffer(frame.begin(), start), framed(kHostMac, kPhysicalMac, type_of(*start), {}, false));
      packets.emplace_back(start, start + ip_length(&*start));
    }
    return packets;
  }

  void introduce_host(const Mac& mac = kHostMac) { receive(arp(2, mac, kNear.host, kVirtualMac, kOwn)); }

  // Returns how often `frame` was sent meanwhile.
  size_t run_for(Gateway::Clock time, const Buffer& frame = {}) {
    for (Gateway::Clock end = clock + time; clock < end;) {
      clock += Gateway::kTick;
      gateway.tick();
    }
    return std::ranges::count(take(), frame);
  }

  Frames sent;
  Frames turned;
  bool speaking = true;
  Gateway::Clock clock = 1000;
  Gateway gateway;
};

inline Buffer with_ttl(Buffer packet, uint8_t ttl) {
  packet[is_ipv6(packet) ? 7 : 8] = ttl;
  return is_ipv6(packet) ? packet : resealed(packet);
}

}  // namespace flowkeel::test
