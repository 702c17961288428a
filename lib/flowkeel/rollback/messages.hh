// What a logger and a master say to each other. docs/rollback.md describes the streams.
#pragma once

#include <flowkeel/chain/messages.hh>
#include <flowkeel/rollback/types.hh>

namespace flowkeel::rollback {

using chain::Type;

// Each shard has its own. The first four go to the master, and the first three only while it recovers.
enum class StreamId : uint8_t { kOwnState, kSharedState, kRecords, kInput, kOutput };
inline constexpr size_t kStateParts = 2;
inline constexpr size_t kStreamsToMaster = 4;

constexpr size_t index(StreamId id) { return static_cast<size_t>(id); }

// Bytes of a stream follow. With none, it asks whether all before `position` have come.
struct Chunk {
  static constexpr Type kType = Type::kChunk;
  Pairing pairing;
  StreamId stream = StreamId::kInput;
  Position position = 0;

  void describe(auto& field) {
    field("pairing", pairing);
    field("stream", stream);
    field("position", position);
  }
};

struct Credit {
  static constexpr Type kType = Type::kCredit;
  Pairing pairing;
  StreamId stream = StreamId::kInput;
  Position received = 0;
  Position limit = 0;   // there is room for all bytes before this
  bool gap = false;     // later bytes came first, so the sender should go back
  uint64_t stored = 0;  // from the logger: the last snapshot of this pairing that it has whole

  void describe(auto& field) {
    field("pairing", pairing);
    field("stream", stream);
    field("received", received);
    field("limit", limit);
    field("gap", gap);
    field("stored", stored);
  }
};

// How far one shard has got.
struct Progress {
  uint64_t transaction = 0;
  Position input = 0;
  uint64_t steps = 0;

  void describe(auto& field) {
    field("transaction", transaction);
    field("input", input);
    field("steps", steps);
  }
};

// From the logger, until the master gives credit for input: what there is to recover from.
struct Offer {
  static constexpr Type kType = Type::kOffer;
  Pairing pairing;
  uint8_t shards = 0;
  bool has_snapshot = false;
  uint64_t schema = 0;
  Progress snapshot;
  std::array<Position, kStreamsToMaster> from{};
  std::array<Position, kStreamsToMaster>
      to{};  // for input: the end of what an earlier master may have died of

  void describe(auto& field) {
    field("pairing", pairing);
    field("shards", shards);
    field("has_snapshot", has_snapshot);
    field("schema", schema);
    field("snapshot", snapshot);
    field("from", from);
    field("to", to);
  }
};

// The logger asks every peer, and each that takes it for the logger sends the same back, granted.
struct Lease {
  static constexpr Type kType = Type::kLease;
  Epoch since = 0;
  Micros asked_at = 0;
  bool granted = false;

  void describe(auto& field) {
    field("since", since);
    field("asked_at", asked_at);
    field("granted", granted);
  }
};

}  // namespace flowkeel::rollback
