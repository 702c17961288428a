// What the input and output streams hold.
#pragma once

#include <flowkeel/rollback/messages.hh>
#include <flowkeel/rollback/spool.hh>

#include <optional>

namespace flowkeel::rollback {

// An entry is its kind, its length in two bytes or, from kCommit on, in four, and its body.
enum class Kind : uint8_t {
  kInside,       // a packet from or to that side
  kOutside,      // the same
  kQuarantined,  // an input that is not to be run
  kOwnPiece,     // bytes of a snapshot of the shard's own state
  kSharedPiece,  // the same for what the shards share
  kSweep,        // a StreamId: the pieces that follow will in time cover all of that state
  kCut,          // a Cut
  kAbout,        // the position of the input that is about to run, on its own
  kUnrecorded,   // a Progress: it ends a transaction with no record, because it was replayed or could not be
  kCommit,       // a count, that many steps of a vector clock, and a record: the packets came from it
};

struct Entry {
  Kind kind;
  Bytes body;
  size_t size;  // with its header

  static constexpr size_t kLongestShort = UINT16_MAX;
  static constexpr size_t header(Kind kind) { return kind < Kind::kCommit ? 3 : 5; }

  // Nothing unless `bytes` start with a whole entry.
  static std::optional<Entry> read(Bytes bytes) {
    if (bytes.empty()) return std::nullopt;
    auto kind = static_cast<Kind>(bytes[0]);
    size_t start = header(kind);
    if (bytes.size() < start) return std::nullopt;
    size_t length = kind < Kind::kCommit ? load<uint16_t>(&bytes[1]) : load<uint32_t>(&bytes[1]);
    if (bytes.size() - start < length) return std::nullopt;
    return Entry{kind, bytes.subspan(start, length), start + length};
  }

  // Returns where to write the body.
  static Writer add(Spool& spool, Kind kind, size_t length) {
    Writer out(spool.extend(header(kind) + length));
    out.put(kind);
    kind < Kind::kCommit ? out.put<uint16_t>(length) : out.put<uint32_t>(length);
    return out;
  }

  template <class Body>
  static void add_value(Spool& spool, Kind kind, const Body& body) {
    Writer out = add(spool, kind, codec::size<Body>());
    codec::write(out, body);
  }

  bool is_packet() const { return kind <= Kind::kOutside; }
};

// Ends a snapshot: the pieces so far give the state after this much of the shard's work.
struct Cut {
  uint64_t number = 0;
  uint64_t schema = 0;
  Progress progress;
  std::array<bool, kStateParts> swept{};  // the pieces before the last kSweep are no longer needed

  void describe(auto& field) {
    field("number", number);
    field("schema", schema);
    field("progress", progress);
    field("swept", swept);
  }
};

// All that a replay needs of one transaction, besides its packets. The argument, the PALs and the observed values
// follow it.
struct Record {
  enum class Cause : uint8_t { kInside, kOutside, kExpiry, kDeclaredInput };

  Progress after;
  Millis time = 0;
  Cause cause = Cause::kExpiry;
  uint32_t declared_input = 0;
  uint32_t argument_size = 0;
  uint32_t pals_size = 0;
  uint32_t values_size = 0;

  size_t size() const { return codec::size<Record>() + argument_size + pals_size + values_size; }
  void describe(auto& field) {
    field("after", after);
    field("time", time);
    field("cause", cause);
    field("declared_input", declared_input);
    field("argument_size", argument_size);
    field("pals_size", pals_size);
    field("values_size", values_size);
  }
};

}  // namespace flowkeel::rollback
