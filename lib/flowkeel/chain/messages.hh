// What nodes say to each other. A frame holds any number of these; docs/replication.md has the format.
#pragma once

#include <flowkeel/chain/types.hh>
#include <flowkeel/state/codec.hh>

namespace flowkeel::chain {

inline constexpr uint8_t kWireVersion = 1;

struct FrameHeader {
  static constexpr uint8_t kCarriesLog = 1, kAuthenticated = 2;

  uint8_t version = kWireVersion;
  uint8_t flags = 0;
  uint8_t shard = 0;
  uint32_t chain = 0;  // a hash of its name
  Epoch epoch = 0;
  Incarnation from = 0;
  Incarnation to = 0;
  uint64_t sequence = 0;

  void describe(auto& field) {
    field("version", version);
    field("flags", flags);
    field("shard", shard);
    field("chain", chain);
    field("epoch", epoch);
    field("from", from);
    field("to", to);
    field("sequence", sequence);
  }
};

// A message is its type, its length, the fields below, and for some types bytes that follow them.
// A receiver skips types that it does not know.
enum class Type : uint8_t {
  kHeartbeat = 1,
  kEvicted,
  kPadding,
  kProbe,
  kLog,
  kAck,
  kPacket,
  kPacketRest,
  kHandover,
  // Rollback recovery's.
  kChunk,
  kCredit,
  kOffer,
  kLease,
};
inline constexpr size_t kMessageHeader = 3;

struct Heartbeat {
  static constexpr Type kType = Type::kHeartbeat;
  uint16_t largest_heard = 0;  // the longest datagram lately received from the peer
  bool answer = false;         // the peer has been quiet, and should reply at once

  void describe(auto& field) {
    field("largest_heard", largest_heard);
    field("answer", answer);
  }
};

// To a router that still uses an older epoch and is not in the frame's.
struct Evicted {
  static constexpr Type kType = Type::kEvicted;
  void describe(auto&) {}
};

// Fills a frame that tests whether the fabric carries jumbo frames.
struct Padding {
  static constexpr Type kType = Type::kPadding;
  void describe(auto&) {}
};

// Names one log under one head.
struct Stream {
  uint8_t function = 0;
  Epoch term = 0;

  void describe(auto& field) {
    field("function", function);
    field("term", term);
  }
};

// Where a member's copy starts.
struct CopyStart {
  uint64_t attempt = 0;  // rises with each copy; 0 if the member should keep what it has
  Position position = 0;
  uint64_t after_link = 0;

  void describe(auto& field) {
    field("attempt", attempt);
    field("position", position);
    field("after_link", after_link);
  }
};

// From a head, every heartbeat: asks for a lease, and says how to follow. The head's history follows.
struct Probe {
  static constexpr Type kType = Type::kProbe;
  Stream stream;
  Epoch since = 0;
  uint64_t schema = 0;
  Micros sent_at = 0;
  uint32_t lease = 0;  // microseconds
  CopyStart copy;
  Position committed = 0;
  bool synced = false;

  void describe(auto& field) {
    field("stream", stream);
    field("since", since);
    field("schema", schema);
    field("sent_at", sent_at);
    field("lease", lease);
    field("copy", copy);
    field("committed", committed);
    field("synced", synced);
  }
};

// Log bytes follow.
struct LogBytes {
  static constexpr Type kType = Type::kLog;
  Stream stream;
  Position position = 0;
  Position committed = 0;

  void describe(auto& field) {
    field("stream", stream);
    field("position", position);
    field("committed", committed);
  }
};

enum class Fault : uint8_t { kNone, kSchema, kNoCopy, kBadRecord };

struct Ack {
  static constexpr Type kType = Type::kAck;
  Stream stream;
  Epoch since = 0;
  uint64_t attempt = 0;
  Position received = 0;  // all bytes before this
  Position complete = 0;  // all records before this
  Position beyond = 0;    // if not 0, a negative ack: bytes came for this position, past a gap
  Micros granted = 0;     // if not 0, the `sent_at` of a probe whose lease is granted
  Fault fault = Fault::kNone;

  void describe(auto& field) {
    field("stream", stream);
    field("since", since);
    field("attempt", attempt);
    field("received", received);
    field("complete", complete);
    field("beyond", beyond);
    field("granted", granted);
    field("fault", fault);
  }
};

// A packet that has left `stream`'s function, or as much of it as fits. The rest starts the next frame.
struct PacketStart {
  // Unless it goes onward, it has yet to enter the function: it reached a head that had handed over, or this instance
  // has been chosen for it.
  enum class Via : uint8_t { kOnward, kFormerHead, kSpread };

  static constexpr Type kType = Type::kPacket;
  Stream stream;
  Direction direction = Direction::kForward;
  uint16_t size = 0;
  Position needs = 0;  // the receiver must have this much of the log before the packet goes on
  Via relayed = Via::kOnward;

  void describe(auto& field) {
    field("stream", stream);
    field("direction", direction);
    field("size", size);
    field("needs", needs);
    field("relayed", relayed);
  }
};

// Between the old head and the new one in a planned move. `stream` has the new term.
struct HandoverStep {
  static constexpr Type kType = Type::kHandover;
  enum Step : uint8_t {
    kYielding,   // from the old head: it no longer answers for any address
    kAnnounced,  // from the new head: it does, and keeps what arrives
    kDone,       // from the old head: it is now a replica
  };

  Stream stream;
  Step step = kYielding;

  void describe(auto& field) {
    field("stream", stream);
    field("step", step);
  }
};

struct PacketRest {
  static constexpr Type kType = Type::kPacketRest;
  void describe(auto&) {}
};

}  // namespace flowkeel::chain
