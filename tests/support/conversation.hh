// Both ends of a TCP connection through a firewall, with true sequence numbers.
#pragma once

#include "tests/support/firewall_rig.hh"
#include "tests/support/packets6.hh"

namespace flowkeel::test {

// Its checksum is not right, which a firewall does not notice.
inline Buffer numbered(Buffer segment, uint32_t sequence, uint32_t acknowledgment, uint16_t window) {
  size_t at = is_ipv6(segment) ? ip6::kSize : ip::kSize;
  store_be32(&segment[at + tcp::kSequence], sequence);
  store_be32(&segment[at + tcp::kAcknowledgment], acknowledgment);
  put16(segment, at + 14, window);
  return segment;
}

struct Conversation {
  // How far a segment's numbers are from the true ones.
  struct Skew {
    int64_t sequence = 0;
    int64_t acknowledgment = 0;
  };

  explicit Conversation(FirewallRig& rig, bool ipv6 = false) : rig(&rig), ipv6(ipv6) {}

  Buffer segment(Direction way, uint8_t flags, size_t size, Skew skew) const {
    size_t end = index(way);
    bool offers = (flags & kSyn) != 0 && scales[end] >= 0;
    Buffer data = offers ? Buffer{1, 3, 3, static_cast<uint8_t>(scales[end])} : Buffer(size);
    const End ends[] = {kClient, kServer};
    const End6 ends6[] = {{address6("fd00:1::1"), 5000}, {address6("fd00:2::1"), 80}};
    Buffer packet = ipv6 ? tcp_packet(ends6[end], ends6[1 - end], flags, data)
                         : tcp_packet(ends[end], ends[1 - end], flags, data);
    if (offers) packet[packet.size() - 12] = 0x60;
    return numbered(packet, next[end] + skew.sequence, next[1 - end] + skew.acknowledgment, window);
  }

  // The ends take no notice of this one.
  Drop forge(Direction way, uint8_t flags, Skew skew, size_t size = 0) const {
    return rig->send(way, segment(way, flags, size, skew));
  }

  bool say(Direction way, uint8_t flags, size_t size = 0) {
    bool passed = forge(way, flags, {}, size) == Drop::kNone;
    next[index(way)] += size + ((flags & (kSyn | tcp::kFin)) != 0 ? 1 : 0);
    return passed;
  }
  bool open() { return say(kOut, kSyn) && say(kIn, kSyn | kAck) && say(kOut, kAck); }
  bool exchange() { return say(kOut, kAck, 1000) && say(kIn, kAck, 100) && say(kOut, kAck); }

  FirewallRig* rig;
  bool ipv6;
  std::array<uint32_t, 2> next = {0xffff0000, 0x7fff0000};
  std::array<int, 2> scales = {7, 7};  // negative: none is offered
  uint16_t window = 1000;
};

// Gives `to` what a replica of `from` would have, and makes it the head.
inline void fail_over(FirewallRig& from, FirewallRig& to) {
  to.head.set_mode(Partition::Mode::kDormant);
  EXPECT_TRUE(to.head.apply_record(from.write()));
  from.commit();
  from.head.set_mode(Partition::Mode::kDormant);
  to.head.set_mode(Partition::Mode::kLogged);
}

}  // namespace flowkeel::test
