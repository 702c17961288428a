// What instances tell each other. A message is a Header, a body, and a SipHash of the two in 16 bytes. On TCP, each has its
// length (4 bytes) before it.
#pragma once

#include <flowkeel/net/address.hh>
#include <flowkeel/state/convergent.hh>

#include <memory>
#include <optional>

namespace flowkeel::geo {

using Position = uint64_t;                         // in the log of one seat, whoever has held it
using Vector = std::array<Position, Seat::kMost>;  // by seat
using Secret = std::array<uint8_t, 16>;

inline constexpr uint8_t kFormat = 1;
inline constexpr size_t kLongestMessage = 64 << 10;

bool covers(const Vector& one, const Vector& other);
Vector joined(Vector one, const Vector& other);

struct Address {
  uint32_t ip = 0;  // as in a packet
  uint16_t port = 0;

  bool operator==(const Address&) const = default;
  void describe(auto& field) {
    field("ip", ip);
    field("port", port);
  }
};
// "A.B.C.D:PORT".
std::optional<Address> parse_address(std::string_view text);

// Who the instances are, as the controller decided it.
struct Roster {
  struct Member {
    uint64_t incarnation = 0;  // 0: the seat is empty
    uint64_t blocks = 0;
    Address address;

    void describe(auto& field) {
      field("incarnation", incarnation);
      field("blocks", blocks);
      field("address", address);
    }
  };

  uint32_t epoch = 0;
  std::array<Member, Seat::kMost> members{};

  uint8_t seat_of(uint64_t incarnation) const;
  void describe(auto& field) {
    field("epoch", epoch);
    field("members", members);
  }
};

enum class Type : uint8_t {
  kStatus,
  kLog,     // whose (1), the position (8), and bytes. A log is records: a length (4), and deltas.
  kPiece,   // of a snapshot: a Piece, and deltas
  kRoster,  // for one who has an older one
  kBeacon,  // nothing: it shows that multicast arrives
};

struct Header {
  uint8_t format = kFormat;
  Type type = Type::kStatus;
  uint32_t schema = 0;
  uint32_t epoch = 0;
  uint64_t incarnation = 0;

  void describe(auto& field) {
    field("format", format);
    field("type", type);
    field("schema", schema);
    field("epoch", epoch);
    field("incarnation", incarnation);
  }
};

struct Range {
  Position first = 0;
  Position end = 0;
};

struct Status {
  enum Flag : uint8_t {
    kBased = 1,       // it has had its first snapshot, or needed none
    kListening = 2,   // it takes log bytes
    kBusy = 4,        // it may have state that is in no log
    kAsks = 8,        // it waits for an echo
    kMulticast = 16,  // it hears the receiver's
    kRepublishing = 32,
  };
  static constexpr size_t kMostGaps = 16;

  struct Head {
    uint64_t serial = 0;  // rises, also across a failover
    uint64_t echo = 0;    // the receiver's latest serial
    Millis sent_at = 0;
    Millis echo_at = 0;  // that message's time, plus how long ago it came
    uint64_t time = 0;
    uint64_t generation = 0;
    uint32_t fetch = 0;  // names the snapshot that it wants from the receiver
    uint8_t flags = 0;
    Address address;

    void describe(auto& field) {
      field("serial", serial);
      field("echo", echo);
      field("sent_at", sent_at);
      field("echo_at", echo_at);
      field("time", time);
      field("generation", generation);
      field("fetch", fetch);
      field("flags", flags);
      field("address", address);
    }
  };

  Head head;
  // Of each log: the oldest byte that it keeps, how far it has applied, and how far it has with no gap.
  Vector start{};
  Vector applied{};
  Vector have{};
  std::vector<Range> gaps;  // in the receiver's own log

  bool has(Flag flag) const { return (head.flags & flag) != 0; }
  std::vector<uint8_t> encode() const;
  static std::optional<Status> decode(Reader in);
};

struct Piece {
  uint32_t fetch = 0;
  uint32_t attempt = 0;  // a source that has failed over begins again
  uint32_t number = 0;
  bool last = false;
  Vector from{};  // the snapshot has all of this, and perhaps more

  void describe(auto& field) {
    field("fetch", fetch);
    field("attempt", attempt);
    field("number", number);
    field("last", last);
    field("from", from);
  }
};

template <class T>
void append(std::vector<uint8_t>& bytes, const T& value) {
  bytes.resize(bytes.size() + codec::size<T>());
  Writer out(&bytes[bytes.size() - codec::size<T>()]);
  codec::write(out, value);
}

class Sealer {
 public:
  static constexpr size_t kTagSize = 16;

  // Throws std::runtime_error.
  explicit Sealer(const Secret& secret);
  ~Sealer();

  void seal(std::vector<uint8_t>& message);
  // Without its tag; empty if that is wrong.
  Bytes open(Bytes message);

 private:
  struct Context;
  std::array<uint8_t, kTagSize> tag_of(Bytes bytes);

  Secret secret_;
  std::unique_ptr<Context> context_;
};

}  // namespace flowkeel::geo
