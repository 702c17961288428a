// The messages between a sender of tokens and a detector. Each is its type (1 byte), its body's length (4) and its body.
// "Place" below is a flow's number (8) and a side (1); a "list" is a count (2) and as many numbers (2 each).
#pragma once

#include <flowkeel/dpi/tokens/format.hh>

namespace flowkeel::dpi {

inline constexpr uint8_t kChannelVersion = 1;
inline constexpr size_t kLongestMessage = 8 << 20;
inline constexpr size_t kMostPositions = 2048;  // in one kTokens

enum class Type : uint8_t {
  // To the detector.
  kHello = 1,  // version (1), the rule keys' check (16)
  kEpoch,      // 12 random bytes; every counter starts again
  kOpen,  // place, whether it is quiet until the first kJudge (1), the list of selectors, the list of flow bits
  kTokens,  // place, stream (1), offset (8), positions (2), a bit for each if delimited, tokens, masked keys
  kExtent,  // place, buffer (1), where it ends so far (8), whether it is complete (1), a copy of its newest bytes
  kMessage,  // place
  kTurn,     // place, offset (8)
  kJudge,    // place, a number to echo (4)
  kClose,    // place
  kFetch,    // flow (8), resource (16), variant (16)
  kStore,    // resource (16), variant (16), seconds (4), the sealed object
  kPurge,    // resource (16)
  // From it.
  kWelcome = 64,  // whether it has those rules (1)
  kVerdict,       // place, the echo (4), whether it knows the flow (1), the list of flow bits, alerts
  kObject,        // flow (8), the sealed object or nothing
};

enum class Action : uint8_t { kAlert, kDrop, kReset, kPass };

// Applied by whoever knows the hosts.
struct Threshold {
  enum class Kind : uint8_t { kNone, kLimit, kEvery, kOnce, kAfter };
  enum class Track : uint8_t { kSource, kDestination, kBoth, kRule, kFlow };

  Kind kind = Kind::kNone;
  Track track = Track::kSource;
  uint32_t count = 0;
  uint32_t seconds = 0;
};

struct Alert {
  uint32_t sid = 0;
  Action action = Action::kAlert;
  Threshold threshold;

  void describe(auto& field) {
    field("sid", sid);
    field("action", action);
    field("kind", threshold.kind);
    field("track", threshold.track);
    field("count", threshold.count);
    field("seconds", threshold.seconds);
  }
};

using Numbers = std::vector<uint16_t>;

struct Verdict {
  uint64_t flow = 0;
  Side side = kClient;
  uint32_t echo = 0;
  bool known = false;
  Numbers bits{};
  std::vector<Alert> alerts{};
};

// Bytes that are added at one end and taken from the other.
class ByteQueue {
 public:
  Bytes bytes() const { return Bytes(bytes_).subspan(begin_); }
  size_t size() const { return bytes_.size() - begin_; }
  // Earlier views are void afterwards.
  std::span<uint8_t> extend(size_t size);
  void append(Bytes bytes) { Writer(extend(bytes.size()).data()).put_bytes(bytes); }
  void drop(size_t size) { begin_ += size; }

  // Adds a message that has these fixed fields and then `more` bytes, and returns those for the caller to fill.
  template <class Tag, class... Fields>
  std::span<uint8_t> post(Tag type, size_t more, Fields... fields) {
    const size_t size = (more + ... + sizeof fields);
    Writer out(extend(kHeader + size).data());
    out.put(type);
    out.put<uint32_t>(size);
    (out.put(fields), ...);
    return {out.position(), more};
  }
  template <class Tag, class... Fields>
  void post_with(Tag type, Bytes rest, Fields... fields) {
    Writer(post(type, rest.size(), fields...).data()).put_bytes(rest);
  }

  // Takes each whole message, while take(type, body) is true. False if it was not, or if one is too long.
  template <class Tag = Type, class Take>
  bool take_messages(Take take) {
    while (size() >= kHeader) {
      const Bytes rest = bytes();
      const size_t length = load<uint32_t>(&rest[1]);
      if (length > kLongestMessage) return false;
      if (kHeader + length > rest.size()) break;
      drop(kHeader + length);
      if (!take(static_cast<Tag>(rest[0]), rest.subspan(kHeader, length))) return false;
    }
    return true;
  }

 private:
  static constexpr size_t kHeader = 5;

  std::vector<uint8_t> bytes_;
  size_t begin_ = 0;
};

constexpr size_t size_of(const Numbers& list) { return 2 + 2 * list.size(); }
void put_list(Writer& out, const Numbers& list);
Numbers get_list(Reader& in);
inline Side get_side(Reader& in) { return in.get<uint8_t>() == 0 ? kClient : kServer; }
void post_verdict(ByteQueue& out, const Verdict& verdict);
std::optional<Verdict> read_verdict(Bytes body);

}  // namespace flowkeel::dpi
