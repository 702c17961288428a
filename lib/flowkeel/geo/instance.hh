// One instance's part in keeping convergent objects equal, after Constellation. docs/convergent.md has the protocol.
//
// It does no I/O and reads no clock. Call it only in a transaction of the objects' partition, except for release().
#pragma once

#include <flowkeel/geo/log.hh>
#include <flowkeel/state/value.hh>

#include <deque>

namespace flowkeel::geo {

class Network {
 public:
  virtual ~Network() = default;
  virtual void send(const Address& to, Bytes message) = 0;
  virtual void multicast(Bytes message) = 0;
  // How many more bytes a connection to that address can take. Asking opens one. It may lose messages when it breaks.
  virtual size_t room(const Address& to) = 0;
  virtual void stream(const Address& to, Bytes message) = 0;
};

struct Settings {
  Address address;
  bool multicast = false;
  size_t datagram = 1200;       // bytes of log in one
  size_t log_limit = 16 << 20;  // for each seat
  Millis least_delay = 1;       // changes are gathered for between these two
  Millis most_delay = 100;
};

// The simulator switches these off one by one, to show that it would notice. Nothing else can.
struct Safeguards {
  bool relays = true;
  bool tombstones = true;
  bool seat_handover = true;
  bool commit = true;
};

class Instance {
 public:
  static constexpr Millis kSilence = 1000;

  // All that a chain replicates of it. To the others, a failover is then only a pause in which its logs were lost.
  struct Standing {
    uint64_t incarnation = 0;  // names this copy of the state
    uint32_t term = 0;         // how often it has begun to serve
    bool admitted = false;     // by some roster
    bool based = false;
    bool ready = false;  // it has all that its seat's last holder wrote, and may write
    uint64_t blocks = 0;
    uint64_t time = 0;  // the common clock, when the partition's stood at `time_at`
    Millis time_at = 0;
    Vector applied{};

    void describe(auto& field) {
      field("incarnation", incarnation);
      field("term", term);
      field("admitted", admitted);
      field("based", based);
      field("ready", ready);
      field("blocks", blocks);
      field("time", time);
      field("time_at", time_at);
      field("applied", applied);
    }
  };

  struct Peer {
    // How it gets on with one seat's log.
    struct Trail {
      Millis since = 0;                // when it last moved, or lacked nothing
      std::optional<Position> cursor;  // on TCP
    };
    // A snapshot that it is being sent.
    struct Copy {
      Piece next;
      size_t object = 0;
      uint64_t cursor = 0;
    };

    Address address;
    std::optional<Status> status;  // of this epoch
    uint64_t serial = 0;
    Millis heard_at = 0;
    std::optional<Millis> beacon_at;
    Millis told_at = 0;
    bool owed = true;  // a status
    Millis round_trip = 0;
    std::optional<Millis> least_round_trip;
    Millis resent_at = 0;
    std::pair<Position, Millis>
        mark;  // of this instance's log: a position that it has not applied, and since when
    bool slow = false;
    bool copied = false;  // this instance has had a snapshot from it, in this epoch
    std::array<Trail, Seat::kMost> trails{};
    std::optional<Copy> copy;
    size_t queued = 0;  // for TCP, in the outbox
  };

  struct Counters {
    uint64_t logged = 0;  // bytes, as are the next four
    uint64_t multicast = 0;
    uint64_t unicast = 0;
    uint64_t streamed = 0;
    uint64_t resent = 0;
    uint64_t merged = 0;  // deltas
    uint64_t snapshots = 0;
    uint64_t pieces = 0;
    uint64_t bad_tag = 0;  // messages, as are the rest
    uint64_t foreign = 0;
    uint64_t other_schema = 0;
    uint64_t malformed = 0;
  };

  Instance(const Settings& settings, Network& network, std::function<uint64_t()> random = random_seed)
      : settings_(settings), network_(network), random_(std::move(random)) {}

  void declare(const Convergent::Declare& declare) {
    declare("standing", standing_);
    declare("roster", roster_);
  }
  // Every instance must add the same objects in the same order.
  void add(const std::string& name, Convergent& object);

  void set_secret(const Secret& secret) { sealer_.emplace(secret); }
  // One that is not newer changes nothing.
  void set_roster(const Roster& roster);
  // Nothing in `message` is trusted.
  void receive(Bytes message);
  // Every millisecond or so.
  void tick();
  // Sends what a failover could no longer undo.
  void release();

  const Standing& standing() const { return standing_.peek(); }
  const Roster& roster() const { return roster_.peek(); }
  const Seat& seat() const { return seat_; }
  const Settings& settings() const { return settings_; }
  bool awake() const { return !standing_.resumed; }
  bool has_secret() const { return sealer_.has_value(); }
  bool seated() const { return seat_.number != Seat::kNone; }
  bool is_peer(size_t seat) const {
    return seated() && seat != seat_.number && roster().members[seat].incarnation != 0;
  }
  const Peer& peer(size_t seat) const { return peers_[seat]; }
  bool hears(const Peer& peer) const { return peer.status && now() - peer.heard_at < kSilence; }
  // Whether it has all that any member had when this roster came.
  bool caught_up() const { return caught_up_in_ == roster().epoch; }
  // Whether every member has all that it has.
  bool drained() const;
  // For how long changes are being gathered, and how long another's may take to come.
  Millis delay() const;
  Millis patience() const;
  size_t log_bytes() const;
  std::span<Convergent* const> objects() const { return objects_; }

  Counters counters;
  Safeguards safeguards;

 private:
  enum class Way : uint8_t { kDatagram, kMulticast, kStream };

  struct Outgoing {
    std::optional<uint32_t> ticket;
    Way way;
    uint8_t seat;
    Address to;
    std::vector<uint8_t> message;
  };

  // It ends once every member has all that this one had at its start, and this one all that they had by then.
  struct Round {
    uint64_t serial;
    Vector own;
    Vector theirs{};
    std::array<bool, Seat::kMost> answered{};
    bool quiet;
  };

  struct Fetch {
    uint8_t source;
    uint32_t name;
    uint32_t pieces;
    Millis moved_at;
    uint32_t attempt = 0;
  };

  class Resumable : public Value<Standing> {
   public:
    explicit Resumable(Seat& seat) : seat_(seat) {}

    bool resumed = true;

   protected:
    // Packets may come before the next tick.
    void resume() override {
      resumed = true;
      seat_ = {.blocks = peek().blocks, .time = peek().time + (partition().now() - peek().time_at)};
      if (peek().term == 0) seat_ = {};
    }

   private:
    Seat& seat_;
  };

  Millis now() const { return standing_.partition().now(); }
  template <class Change>
  void amend(Change change) {
    Standing next = standing();
    change(next);
    standing_.set(next);
    ticket_ = standing_.partition().ticket();
  }
  template <class Visit>
  void for_each_peer(Visit visit) {
    for (uint8_t seat = 0; seat < Seat::kMost; seat++) {
      if (is_peer(seat)) visit(seat, peers_[seat]);
    }
  }

  // instance.cc: its own changes, and its standing.
  void wake();
  void keep_time(uint64_t least = 0);
  void flush();
  void log_record(Deltas& deltas);
  bool scan(size_t& object, uint64_t& cursor, Deltas& out, size_t bytes);
  void republish();
  void follow_round();
  // It may be the only one to have some of what this seat's last holder counted, from which this one must go on.
  bool must_copy(const Peer& peer) const {
    return !standing().ready && peer.status && peer.status->has(Status::kRepublishing) && !peer.copied;
  }
  void prune();

  // instance_receive.cc.
  void take_status(Peer& peer, Status status);
  void take_log(Reader& in);
  void take_piece(uint8_t from, Reader& in);
  bool merge(Reader in);
  void apply();
  std::optional<uint8_t> choose_source();
  void follow_fetch();
  void abandon_fetch();

  // instance_send.cc.
  void post(Way way, uint8_t seat, const Address& to, Type type, Bytes body);
  void post_log(Way way, uint8_t seat, uint8_t origin, Range range);
  size_t room(const Peer& peer);
  void send_news();
  void judge_speed(Peer& peer);
  void repair(uint8_t seat, Peer& peer);
  void stream_log(uint8_t seat, Peer& peer, uint8_t origin);
  void send_copy(uint8_t seat, Peer& peer);
  void send_status(uint8_t seat, Peer& peer);
  static Millis timeout_of(const Peer& peer) { return 2 * peer.round_trip + 50; }

  const Settings settings_;
  Network& network_;
  const std::function<uint64_t()> random_;
  std::vector<Convergent*> objects_;
  uint32_t schema_ = 0;
  Seat seat_;
  Resumable standing_{seat_};
  Value<Roster> roster_;

  // Soft.
  std::optional<Sealer> sealer_;
  std::array<Peer, Seat::kMost> peers_{};
  std::array<Log, Seat::kMost> logs_{};
  Position sent_ = 0;
  Millis flushed_at_ = 0;
  Millis beacon_at_ = 0;
  uint64_t serial_ = 0;
  std::optional<uint32_t> ticket_;
  std::deque<Outgoing> outbox_;
  std::optional<Round> round_;
  Millis round_at_ = 0;
  uint32_t stable_round_ = 0;
  uint32_t caught_up_in_ = 0;
  std::optional<Fetch> fetch_;
  Millis content_at_ = 0;  // when it last needed no snapshot
  bool borrowed_ = false;  // a snapshot may have given it more than its vector says
  std::optional<std::pair<size_t, uint64_t>> republishing_;
};

}  // namespace flowkeel::geo
