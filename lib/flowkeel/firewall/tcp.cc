#include <flowkeel/firewall/tcp.hh>

namespace flowkeel::firewall {
namespace {

// The steps of follow_tcp().
struct Follower {
  unsigned end;
  unsigned peer;
  const Segment& segment;
  bool strict;
  TcpState& state;
  TcpWindows& windows;

  void note(uint8_t what) const { state.sent |= what << end; }

  TcpFinding syn() const {
    if (state.closed()) return TcpFinding::kReplaces;
    if ((state.sent & 3 * TcpState::kAck) == 0) {
      // It is sent again, or both ends open at once (RFC 9293, 3.5).
      if (windows.known() || !state.has_sent(TcpState::kSyn, peer)) windows.open(end, segment);
      note(TcpState::kSyn);
      state.offer(end, segment.scale());
      return TcpFinding::kBelongs;
    }
    if (!state.established() && windows.repeats_syn(end, segment)) return TcpFinding::kBelongs;
    // RFC 5961, 4.2: the other end knows best, and answers with an ACK if its connection is alive.
    state.doubts = (state.doubts & TcpState::kPickedUp) | TcpState::kAsked << end | segment.scale();
    return TcpFinding::kAsks;
  }

  TcpFinding syn_ack() const {
    if ((state.doubts & TcpState::kAsked << peer) != 0 && (state.sent & 3 * TcpState::kAck) != 0) {
      // These could both be late copies, on a connection that goes on. So its windows are learned again.
      uint8_t asked = state.doubts % 16;
      state = {static_cast<uint8_t>(3 * TcpState::kSyn | TcpState::kAck << end)};
      state.offer(peer, asked);
      state.offer(end, segment.scale());
      windows = {};
      return TcpFinding::kRestarts;
    }
    if (state.has_sent(TcpState::kAck, peer) && state.has_sent(TcpState::kSyn, end)) return ack();
    if (!state.has_sent(TcpState::kSyn, peer)) return TcpFinding::kBadState;
    if (strict && windows.known()) {
      if (!windows.answers(end, segment)) return TcpFinding::kOutOfWindow;
      windows.open(end, segment);
    }
    note(TcpState::kSyn | TcpState::kAck);
    state.doubts = 0;
    state.offer(end, segment.scale());
    return TcpFinding::kBelongs;
  }

  TcpFinding reset() const {
    using enum TcpWindows::Reset;
    TcpWindows::Reset reset = strict ? windows.judge_reset(end, segment) : kExact;
    // The reply to a challenge is numbered as the old connection was.
    bool challenged = (state.doubts & TcpState::kAsked << end) != 0 && !state.both_sent(TcpState::kSyn);
    if (reset == kOutside && challenged) reset = kDoubtful;
    if (reset == kOutside) return TcpFinding::kOutOfWindow;
    if (reset == kExact || (!windows.known() && !state.established())) note(TcpState::kReset);
    return TcpFinding::kBelongs;
  }

  TcpFinding ack() const {
    if (strict && !state.both_sent(TcpState::kSyn)) {
      // An end that still has an old connection on these ports challenges the SYN with an empty ACK.
      if (state.has_sent(TcpState::kSyn, end) || segment.after() != segment.sequence)
        return TcpFinding::kBadState;
      state.doubts = TcpState::kAsked << peer;
      return TcpFinding::kBelongs;
    }
    if (strict && !windows.advance(end, segment, state)) return TcpFinding::kOutOfWindow;
    note(segment.has(tcp::kFin) ? TcpState::kAck | TcpState::kFin : TcpState::kAck);
    // An end that goes on talking sent neither the reset nor the SYN.
    state.sent &= ~(TcpState::kReset << end);
    if ((state.doubts & TcpState::kAsked << end) != 0) state.doubts &= TcpState::kPickedUp;
    return TcpFinding::kBelongs;
  }
};

}  // namespace

bool Segment::sensible() const {
  switch (control()) {
    case tcp::kSyn:
    case tcp::kAck:
    case tcp::kFin | tcp::kAck:
      return true;
    case tcp::kSyn | tcp::kAck:
    case tcp::kRst:
    case tcp::kRst | tcp::kAck:
      return !has(kUrgent);
    default:
      return false;
  }
}

uint8_t Segment::scale() const {
  constexpr uint8_t kOption = 3, kLargest = 14;
  Bytes options = bytes.first(tcp::header_size(bytes.data())).subspan(tcp::kSize);
  while (options.size() >= 3 && options[0] != tcp::kEndOfOptions) {
    if (options[0] == kOption && options[1] == 3) return std::min(options[2], kLargest);
    size_t size = options[0] == tcp::kNoOperation ? 1 : std::max<size_t>(options[1], 2);
    options = options.subspan(std::min(size, options.size()));
  }
  return kNoScale;
}

const char* TcpState::name() const {
  if (closed()) return "closed";
  if (!established()) return "opening";
  return (sent & 3 * kFin) != 0 ? "closing" : "established";
}

void TcpWindows::open(unsigned end, const Segment& segment) {
  Stream& own = ends_[end];
  own.next = segment.after();
  own.acked = segment.sequence;
  own.knowledge = kExact;
  ends_[1 - end].widest = segment.window;
  if (segment.has(tcp::kAck)) ends_[1 - end].acked = segment.acknowledgment;
}

bool TcpWindows::answers(unsigned end, const Segment& segment) const {
  const Stream& other = ends_[1 - end];
  return between(other.acked, segment.acknowledgment, other.next);
}

// RFC 5961, 3.2: only a reset with the very number that its receiver expects ends a connection. Another in the window
// must still arrive, so that the receiver can challenge it.
TcpWindows::Reset TcpWindows::judge_reset(unsigned end, const Segment& segment) const {
  const Stream& own = ends_[end];
  if (!known()) {
    bool expected = ends_[1 - end].knowledge == kHearsay && segment.sequence == own.acked;
    return expected ? Reset::kExact : Reset::kDoubtful;
  }
  if (own.knowledge == kNothing) {
    if (!segment.has(tcp::kAck)) return Reset::kDoubtful;
    return answers(end, segment) ? Reset::kExact : Reset::kOutside;
  }
  // Some systems give a reset the number of their FIN.
  if (between(own.acked - 1, segment.sequence, own.next)) return Reset::kExact;
  return between(own.acked, segment.sequence, own.acked + own.widest) ? Reset::kDoubtful : Reset::kOutside;
}

bool TcpWindows::learn(unsigned end, const Segment& segment, uint32_t window, const TcpState& state) {
  if (known()) *this = {};
  ends_[end].next = segment.after();
  ends_[end].knowledge = kHearsay;
  ends_[1 - end].acked = segment.acknowledgment;
  ends_[1 - end].widest = window;
  for (unsigned each : {0, 1}) {
    const Stream& stream = ends_[each];
    uint32_t most = reach(state.shift(1 - each));
    if (stream.knowledge == kNothing || !between(stream.acked - most, stream.next, stream.acked + most))
      return true;
  }
  for (Stream& stream : ends_) {
    if (later(stream.acked, stream.next)) stream.next = stream.acked;
    // Whatever has been sent may be sent again, even if that acknowledgment was an old one.
    stream.widest = std::max(uint32_t{stream.widest}, stream.next - stream.acked);
    stream.knowledge = kRelearned;
  }
  return true;
}

TcpState TcpState::opened(unsigned end, const Segment& segment) {
  if (!segment.has(tcp::kSyn)) return {static_cast<uint8_t>(3 * kSyn | kAck << end), 0xff, kPickedUp};
  TcpState state{static_cast<uint8_t>(kSyn << end)};
  state.offer(end, segment.scale());
  return state;
}

TcpFinding follow_tcp(unsigned end, const Segment& segment, bool strict, TcpState& state,
                      TcpWindows& windows) {
  if (!segment.sensible()) return TcpFinding::kBadState;
  Follower follower{end,   1 - end, segment, strict && (state.doubts & TcpState::kPickedUp) == 0,
                    state, windows};
  if (segment.has(tcp::kRst)) return follower.reset();
  if (!segment.has(tcp::kSyn)) return follower.ack();
  return segment.has(tcp::kAck) ? follower.syn_ack() : follower.syn();
}

}  // namespace flowkeel::firewall
