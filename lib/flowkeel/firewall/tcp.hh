// Follows a TCP connection from the middle. The bounds on its segments are after van Rooij's "Real Stateful TCP
// Packet Filtering in IP Filter", and those on resets and SYNs after RFC 5961. An `end` is 0 or 1.
#pragma once

#include <flowkeel/net/headers.hh>

#include <algorithm>

namespace flowkeel::firewall {

struct Segment {
  static constexpr uint8_t kNoScale = 15, kPush = 0x08, kUrgent = 0x20;

  // `bytes` are a header whose length has been checked, and its data.
  explicit Segment(Bytes bytes)
      : bytes(bytes),
        sequence(load_be32(&bytes[tcp::kSequence])),
        acknowledgment(load_be32(&bytes[tcp::kAcknowledgment])),
        data(bytes.size() - tcp::header_size(bytes.data())),
        window(load<Be16>(&bytes[tcp::kFlags + 1]).value()),
        flags(bytes[tcp::kFlags]) {}

  bool has(uint8_t flag) const { return (flags & flag) != 0; }
  uint8_t control() const { return flags & (tcp::kSyn | tcp::kAck | tcp::kRst | tcp::kFin); }
  uint32_t after() const { return sequence + data + (has(tcp::kSyn) ? 1 : 0) + (has(tcp::kFin) ? 1 : 0); }
  // Whether any TCP sends these flags together.
  bool sensible() const;
  // What a SYN offers (RFC 7323, 2.2).
  uint8_t scale() const;

  Bytes bytes;
  uint32_t sequence;
  uint32_t acknowledgment;
  uint32_t data;
  uint16_t window;
  uint8_t flags;
};

// What replicas know. It changes a few times in a connection's life.
struct TcpState {
  // Each has a bit for end 0, and the next for end 1.
  static constexpr uint8_t kSyn = 1, kAck = 4, kFin = 16, kReset = 64;
  // Above the scale in `doubts`.
  static constexpr uint8_t kAsked = 16;     // the end has sent a SYN that may belong to a new connection
  static constexpr uint8_t kPickedUp = 64;  // no handshake was seen, so windows mean nothing

  uint8_t sent = 0;
  uint8_t scales = 0xff;  // what each end offered, in four bits
  uint8_t doubts = 0;

  // Of a connection that starts with a SYN, or is picked up with an ACK.
  static TcpState opened(unsigned end, const Segment& segment);

  bool has_sent(uint8_t what, unsigned end) const { return (sent & what << end) != 0; }
  bool both_sent(uint8_t what) const { return (sent & 3 * what) == 3 * what; }
  bool established() const { return both_sent(kAck); }
  bool closed() const { return (sent & 3 * kReset) != 0 || both_sent(kFin); }
  // By how much the windows that `end` advertises are shifted.
  unsigned shift(unsigned end) const {
    return scales % 16 == Segment::kNoScale || scales / 16 == Segment::kNoScale ? 0 : scales >> 4 * end & 15;
  }
  void offer(unsigned end, uint8_t scale) { scales = (scales & 0xf0 >> 4 * end) | scale << 4 * end; }
  const char* name() const;

  bool operator==(const TcpState&) const = default;
  void describe(auto& field) {
    field("sent", sent);
    field("scales", scales);
    field("doubts", doubts);
  }
};

// Where each end has got to. It changes with every segment, so it is soft. A node that takes over knows nothing, and
// lets segments pass until each end acknowledges about what the other sends, which nobody on one side can bring about.
class TcpWindows {
 public:
  enum class Reset : uint8_t { kOutside, kDoubtful, kExact };

  bool known() const { return ends_[0].knowledge >= kExact || ends_[1].knowledge >= kExact; }
  // Takes a SYN, or a SYN-ACK that answers().
  void open(unsigned end, const Segment& segment);
  // Whether the segment acknowledges the other end's SYN.
  bool answers(unsigned end, const Segment& segment) const;
  bool repeats_syn(unsigned end, const Segment& segment) const {
    return ends_[end].knowledge == kExact && segment.after() == ends_[end].next;
  }
  Reset judge_reset(unsigned end, const Segment& segment) const;

  // Takes any other segment with an ACK. False, with nothing changed, if it is out of bounds.
  bool advance(unsigned end, const Segment& segment, const TcpState& state) {
    Stream& own = ends_[end];
    Stream& other = ends_[1 - end];
    uint32_t window = segment.has(tcp::kSyn) ? segment.window : segment.window << state.shift(end);
    if (own.knowledge < kExact) [[unlikely]]
      return learn(end, segment, window, state);
    // A former head has passed data and windows that this one never saw.
    uint32_t own_unseen = own.knowledge == kRelearned ? reach(state.shift(1 - end)) : 0;
    uint32_t other_unseen = own.knowledge == kRelearned ? reach(state.shift(end)) : 0;
    bool beyond = later(segment.sequence, own.acked + own.widest + 1) &&
                  (segment.data > 0 || later(segment.sequence, own.next));
    if (beyond || later(own.oldest(own_unseen), segment.after()) ||
        later(segment.acknowledgment, other.next + other_unseen) ||
        later(other.oldest(other_unseen), segment.acknowledgment)) [[unlikely]] {
      return false;
    }
    if (later(segment.after(), own.next)) own.next = segment.after();
    if (later(segment.acknowledgment, other.acked)) other.acked = segment.acknowledgment;
    if (later(other.acked, other.next)) other.next = other.acked;
    if (window > other.widest) other.widest = window;
    return true;
  }

 private:
  enum Knowledge : uint32_t { kNothing, kHearsay, kExact, kRelearned };

  // The data that one end sends.
  struct Stream {
    uint32_t next = 0;
    uint32_t acked = 0;
    uint32_t widest : 30 = 0;  // of the windows that its receiver has advertised
    uint32_t knowledge : 2 = kNothing;

    // A sender that has missed acknowledgments goes back by up to a window.
    uint32_t oldest(uint32_t unseen) const { return acked - std::max({uint32_t{widest}, unseen, 65535U}); }
  };

  static bool later(uint32_t one, uint32_t other) { return static_cast<int32_t>(one - other) > 0; }
  static bool between(uint32_t first, uint32_t number, uint32_t last) {
    return number - first <= last - first;
  }
  // The most that can be in flight. The largest scales would leave no number out of bounds.
  static uint32_t reach(unsigned shift) { return 65535U << std::min(shift, 10U); }
  bool learn(unsigned end, const Segment& segment, uint32_t window, const TcpState& state);

  std::array<Stream, 2> ends_;
};

enum class TcpFinding : uint8_t {
  kBelongs,
  kAsks,      // a SYN that does not fit. It changes nothing unless the other end answers it.
  kReplaces,  // a SYN for a new connection in place of a closed one
  kRestarts,  // the answer to a SYN that asked, so the other end has opened a new connection
  kBadState,
  kOutOfWindow,
};

// A segment that is refused changes nothing. Unless `strict`, only flags count, and one direction may go unseen.
TcpFinding follow_tcp(unsigned end, const Segment& segment, bool strict, TcpState& state,
                      TcpWindows& windows);

}  // namespace flowkeel::firewall
