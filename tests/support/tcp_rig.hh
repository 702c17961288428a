// One TCP connection's segments, by offset, and a tracker to send them through.
#pragma once

#include "tests/support/rig.hh"

#include <flowkeel/tcp/tracker.hh>

namespace flowkeel::test {

struct Talk {
  // The client's numbers wrap after 15 bytes.
  static constexpr uint32_t kFirst[] = {0xfffffff1, 1000};

  Buffer segment(tcp::Side side, int64_t offset, std::string_view text = {}, uint8_t flags = kAck) const {
    const tcp::Header header{side == tcp::kClient ? key : key.reversed(),
                             static_cast<uint32_t>(kFirst[side] + offset),
                             static_cast<uint32_t>(kFirst[other(side)] + acked[side]), UINT16_MAX, flags};
    return tcp::make_segment(header, {reinterpret_cast<const uint8_t*>(text.data()), text.size()});
  }
  std::array<std::pair<tcp::Side, Buffer>, 3> handshake() const {
    return {{{tcp::kClient, segment(tcp::kClient, -1, {}, kSyn)},
             {tcp::kServer, segment(tcp::kServer, -1, {}, kSyn | kAck)},
             {tcp::kClient, segment(tcp::kClient, 0)}}};
  }

  FlowKey6 key = mapped(key_of(kClient, kServer, ip::kTcp));
  std::array<uint64_t, 2> acked{};  // by each side
};

inline std::string payload_of(const Buffer& packet) {
  tcp::Segment segment;
  EXPECT_EQ(tcp::read_segment(packet, segment), Drop::kNone);
  EXPECT_TRUE(segment.checksum_holds());
  return {segment.payload.begin(), segment.payload.end()};
}

// Subscribe to `events` before the first packet.
struct TcpRig : Mirror, Talk {
  using Tracker = tcp::TrackerOf<uint32_t>;

  explicit TcpRig(size_t memory = 1 << 20) {
    for (auto [one, partition] : {std::pair{&own, &head}, {&standby, &replica}}) {
      one->declare([into = partition](const char* name, Object& object) { into->add(name, object); });
      EXPECT_TRUE(one->allocate(16, memory));
    }
  }

  tcp::Tracker::Outcome take(tcp::Side side, const Buffer& packet) {
    const std::span<uint8_t> copy = fenced(packet);
    const tcp::Tracker::Outcome outcome = tracker->take(Direction(side), copy);
    out = outcome.replacement.empty() ? Buffer(copy.begin(), copy.end())
                                      : Buffer(outcome.replacement.begin(), outcome.replacement.end());
    if (tracker == &own) {
      EXPECT_TRUE(replicate());
    }
    return outcome;
  }
  Drop send(tcp::Side side, int64_t offset, std::string_view text = {}, uint8_t flags = kAck) {
    return take(side, segment(side, offset, text, flags)).drop;
  }
  void open() {
    for (const auto& [side, packet] : handshake()) EXPECT_EQ(take(side, packet).drop, Drop::kNone);
  }
  void fail_over() {
    replica.set_mode(Partition::Mode::kLocal);
    tracker = &standby;
  }
  // Appends each side's stream to `read`.
  void collect() {
    events.on(tcp::kNewData, [this](tcp::Stream& stream) {
      std::array<uint8_t, 100> bytes;
      while (const size_t size = stream.read(stream.side(), bytes))
        read[stream.side()].append(bytes.data(), bytes.data() + size);
    });
  }

  tcp::Settings settings;
  tcp::Events events;
  std::array<std::string, 2> read;
  Buffer out;
  Tracker own{settings, events};
  Tracker standby{settings, events};
  Tracker* tracker = &own;
};

}  // namespace flowkeel::test
