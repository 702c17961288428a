// What the flow layer keeps of a connection, and how it infers the state of each endpoint (RFC 9293, 3.3.2).
#pragma once

#include <flowkeel/tcp/events.hh>
#include <flowkeel/tcp/segment.hh>

namespace flowkeel::tcp {

enum Side : uint8_t { kClient, kServer };
inline constexpr Side kSides[] = {kClient, kServer};
constexpr Side other(Side side) { return side == kClient ? kServer : kClient; }

enum class Phase : uint8_t {
  kClosed,
  kListen,
  kSynSent,
  kSynReceived,
  kEstablished,
  kFinWait1,
  kFinWait2,
  kClosing,
  kTimeWait,
  kCloseWait,
  kLastAck,
};
// As the RFC spells it, such as "FIN-WAIT-1".
const char* name(Phase phase);

// kAborted: a handler reset it. kForgotten: it was idle too long, or a new connection took its ports.
enum class Ending : uint8_t { kNone, kClosed, kReset, kAborted, kForgotten };

// An endpoint, and the stream that it sends. Offsets count from that stream's first byte.
struct End {
  static constexpr uint64_t kNoFin = UINT64_MAX;

  uint64_t whole = 0;    // every byte before this has come, or is lost
  uint64_t highest = 0;  // none from this on has
  uint64_t acked = 0;    // by the other endpoint
  uint64_t floor = 0;    // bytes before this are no longer kept
  uint64_t cursor = 0;   // of Stream::read()
  uint64_t lost = 0;     // bytes that read() has had to skip
  uint64_t fin = kNoFin;
  uint32_t first = 0;   // the sequence number of offset 0
  uint32_t buffer = 0;  // unacknowledged bytes that may be kept; 0 if buffering is off
  uint16_t mss = 0;     // from its SYN, like the next two; 0 if it named none
  int8_t scale = -1;
  bool sack = false;
  bool synchronized = false;  // `first` is known
  Phase phase = Phase::kClosed;

  // The nearest to `whole` that has this sequence number.
  int64_t offset_of(uint32_t sequence) const {
    return static_cast<int64_t>(whole) + static_cast<int32_t>(sequence - sequence_of(whole));
  }
  uint32_t sequence_of(uint64_t offset) const { return first + static_cast<uint32_t>(offset); }
  // The offset that would acknowledge all that it has sent.
  int64_t next() const { return static_cast<int64_t>(fin == kNoFin ? highest : fin + 1); }
  bool finished() const { return whole >= fin; }

  void describe(auto& field) {
    field("whole", whole);
    field("highest", highest);
    field("acked", acked);
    field("floor", floor);
    field("cursor", cursor);
    field("lost", lost);
    field("fin", fin);
    field("first", first);
    field("buffer", buffer);
    field("mss", mss);
    field("scale", scale);
    field("sack", sack);
    field("synchronized", synchronized);
    field("phase", phase);
  }
};

// An endpoint's phase once it has sent a segment with these flags.
Phase after_sending(Phase phase, const Header& header);
// The receiver's once it has had the segment. `sender` has taken in its data and its FIN.
Phase after_receiving(const End& receiver, const End& sender, const Header& header);

struct Connection {
  FlowKey6 key;  // as the client has it
  uint64_t id = 0;
  std::array<End, 2> ends;
  EventSet events;
  Direction client_port = Direction::kForward;
  Ending ending = Ending::kNone;
  bool monitored = true;
  Plans::Shortcut plan;  // soft

  FlowKey6 key_from(Side side) const { return side == kClient ? key : key.reversed(); }
  // The port by which that side's packets come and go.
  Direction port_of(Side side) const { return Direction(index(client_port) ^ side); }
  uint64_t stream(Side side) const { return 2 * id + side; }
  // The shift of the windows that a side advertises after its SYN.
  unsigned scale_of(Side side) const {
    return ends[other(side)].scale < 0 ? 0 : std::max<int>(ends[side].scale, 0);
  }

  void describe(auto& field) {
    field("key", key);
    field("id", id);
    field("ends", ends);
    field("events", events);
    field("client_port", client_port);
    field("ending", ending);
    field("monitored", monitored);
  }
};

// The same for both directions.
inline FlowKey6 either_way(const FlowKey6& key) {
  bool ordered = key.source_port() != key.destination_port()
                     ? key.source_port().raw < key.destination_port().raw
                     : key.source().raw < key.destination().raw;
  return ordered ? key : key.reversed();
}

}  // namespace flowkeel::tcp
