// What the tests of network functions share.
#pragma once

#include "tests/support/fence.hh"
#include "tests/support/mirror.hh"

#include <flowkeel/functions/function.hh>
#include <flowkeel/functions/progress.hh>

#include <gtest/gtest.h>

namespace flowkeel::test {

inline constexpr Direction kOut = Direction::kForward, kIn = Direction::kReverse;
inline constexpr uint8_t kSyn = tcp::kSyn, kAck = tcp::kAck, kFinAck = tcp::kFin | tcp::kAck,
                         kRst = tcp::kRst;
inline const End kClient{address("198.18.1.1"), 5000};
inline const End kServer{address("198.18.2.1"), 80};
inline const End kStranger{address("198.18.2.2"), 81};
inline const Ipv4 kPublic = address("198.18.2.254");
inline const Ipv4 kRouter = address("198.19.0.1");
inline const Timeouts kTimeouts;

inline FlowKey key_of(End from, End to, uint8_t protocol) {
  return FlowKey::of(from.host, Be16::of(from.port), to.host, Be16::of(to.port), protocol);
}

// Runs packets through a function one at a time, with its state in a logged partition.
struct Rig : Mirror {
  virtual ~Rig() = default;
  virtual void process(Direction direction, std::span<Work> batch) = 0;

  Drop send(Direction direction, const Buffer& packet) {
    std::span<uint8_t> copy = fenced(packet);
    work = {};
    work.ip = copy.data();
    work.size = copy.size();
    process(direction, {&work, 1});
    out.assign(copy.begin(), copy.end());
    if (work.drop == Drop::kNone && has_sides) {
      EXPECT_EQ(work.output, index(direction));
    }
    return work.drop;
  }
  bool passes(Direction direction, const Buffer& packet) { return send(direction, packet) == Drop::kNone; }
  void wait(Millis time) { head.set_time(head.now() + time); }

  bool has_sides = true;
  Work work{};
  Buffer out;
};

// Returns the client as the server sees it.
inline End handshake(Rig& rig, End server = kServer) {
  EXPECT_TRUE(rig.passes(kOut, tcp_packet(kClient, server, kSyn)));
  End seen = source_of(rig.out);
  EXPECT_TRUE(rig.passes(kIn, tcp_packet(server, seen, kSyn | kAck)));
  EXPECT_EQ(rig.out, tcp_packet(server, kClient, kSyn | kAck));
  EXPECT_TRUE(rig.passes(kOut, tcp_packet(kClient, server, kAck)));
  EXPECT_EQ(rig.out, tcp_packet(seen, server, kAck));
  return seen;
}

inline void hang_up(Rig& rig, End seen, End server = kServer) {
  EXPECT_TRUE(rig.passes(kOut, tcp_packet(kClient, server, kFinAck)));
  EXPECT_TRUE(rig.passes(kIn, tcp_packet(server, seen, kFinAck)));
  EXPECT_TRUE(rig.passes(kOut, tcp_packet(kClient, server, kAck)));
}

}  // namespace flowkeel::test
