// A partition is the state of one shard of a function, or what its shards share: the unit that has one writer
// at a time and one clock.
#pragma once

#include <flowkeel/net/bytes.hh>

#include <algorithm>
#include <atomic>
#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace flowkeel {

// Chain time. It wraps, so only differences mean anything.
using Millis = uint32_t;
inline constexpr Millis kLongestTimeout = 14 * 24 * 3600 * 1000;

// How far past the committed position the log must commit before a packet may leave. Zero: it need not wait.
using Stamp = uint32_t;

class Partition;

// What replication needs from a state object. A slot is the smallest part that is logged, always whole.
class Object {
 public:
  Object();
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  Partition& partition() const { return *partition_; }

 protected:
  friend class Partition;
  friend class Carrier;

  virtual uint64_t schema() const = 0;
  // No slot at or above this is in use.
  virtual uint32_t extent() const { return 1; }
  // Of the replicated fields of the slots from `from` up to `to`. The hashes of adjoining ranges add up.
  virtual uint64_t hash(uint32_t from, uint32_t to) const = 0;
  virtual void clear() = 0;
  // An upper bound on what write_changes() will write; zero if nothing changed.
  virtual size_t changes_size() const = 0;
  // Writes the final value of every changed slot, and forgets that they changed.
  virtual void write_changes(Writer& out) = 0;
  virtual bool apply_changes(Reader& in) = 0;
  // Marks about `bytes` of slots as changed, from `cursor` on, for a new replica. True when none are left.
  virtual bool copy(uint32_t& cursor, size_t bytes) = 0;
  // A bounded step of removing what has timed out.
  virtual void expire() {}
  // This copy has begun to serve, or goes on after a pause in which State::perform() refused.
  virtual void resume() {}

  // A snapshot is written between batches, so a large object should be able to give it a part at a time: about
  // `bytes` of its changes, in the format of write_changes(). Parts applied in order must end in the same state.
  virtual size_t part_size(size_t /*bytes*/) const { return changes_size(); }
  virtual void write_part(Writer& out, size_t /*bytes*/) { write_changes(out); }
  // Soft state that a replay must nevertheless start from. It is saved when a snapshot ends.
  virtual uint64_t bookmark() const { return 0; }
  virtual void set_bookmark(uint64_t) {}

  // For a hot-swap (see carry.hh): the schema, less whatever take_over() can adapt, such as a capacity.
  virtual uint64_t shape() const { return schema(); }
  // Replaces this object's contents by those of `old`, which has the same shape and is not used again. Returns how
  // many slots could not be kept.
  virtual uint64_t take_over(Object& old);
  // Gives `take` all of `old`, a part at a time, as write_changes() has it.
  static void read_whole(Object& old, const std::function<void(Reader&)>& take);

 private:
  Partition* partition_;
};

class alignas(64) Partition {
 public:
  enum class Mode : uint8_t {
    kLocal,    // written here, copied nowhere
    kLogged,   // written here, and every change is logged
    kDormant,  // written only by apply()
  };

  struct CopyCursor {
    size_t object = 0;
    uint32_t slot = 0;
  };

  // An audit hashes the state a piece at a time, so that packets never wait for it. The log says where each
  // piece is hashed, so every copy hashes it at the same position.
  struct Audit {
    uint32_t id = 0;
    bool done = true;
    uint64_t hash = 0;
  };

  // For state objects and functions.

  Millis now() const { return now_; }
  bool writable() const { return mode_ != Mode::kDormant; }
  bool logged() const { return mode_ == Mode::kLogged; }

  // Whether another node may have been the head, and seen things unlogged, at some time since `then`.
  bool stepped_down_since(Millis then) const {
    return repeatable_ || (stepped_down_ && static_cast<int32_t>(stepped_down_at_ - then) >= 0);
  }

  // True under rollback recovery. Nothing is stamped then, and threads may run at once: an object that has a lock
  // of its own must not call the functions that keep stamps.
  bool repeatable() const { return repeatable_; }
  // For such an object, when it was written outside any transaction, and before its lock is given up. No replay would
  // repeat that, so no more input runs, and nothing that may have seen it leaves, until a snapshot is stored.
  void note_stray_write() { strayed_.store(true, std::memory_order_release); }

  // Notes that the packets in hand read something whose last write returned `written`.
  void note_read(uint32_t written) {
    uint32_t distance = written - committed_;
    if (distance <= uncommitted_) depend(distance);
  }
  // Notes a write, and returns what its later readers pass to note_read().
  uint32_t note_write() {
    depend(uncommitted_);
    return committed_ + uncommitted_;
  }
  void depend(Stamp stamp) { stamp_ = std::max(stamp_, stamp); }
  // Returns what has been depended on since the last call. Whatever is not taken holds the whole batch.
  Stamp take_stamp() {
    taken_ |= stamp_;
    return std::exchange(stamp_, 0);
  }

  // For effects outside the chain, which must wait as packets do. A ticket stands for the present transaction, and
  // is safe once a failover would keep that. Any thread may ask.
  uint32_t ticket() const { return committed_ + uncommitted_; }
  bool is_safe(uint32_t ticket) const {
    return static_cast<int32_t>(ticket - safe_.load(std::memory_order_relaxed)) <= 0;
  }

  // For whoever runs the function.

  // Every copy must add the same objects in the same order.
  void add(std::string name, Object& object);
  void set_mode(Mode mode);
  void make_repeatable();
  // Whether anything has been written outside a transaction since they were last taken. Call these between two.
  bool has_stray_writes() const { return strayed_.load(std::memory_order_acquire) || depended(); }
  bool take_stray_writes();
  void resume();
  void begin_transaction() { stamp_ = taken_ = 0; }
  // Under rollback recovery, in place of set_positions(): later reads of what it wrote then leave no stamp.
  void end_transaction() {
    begin_transaction();
    committed_++;
  }
  // Whether the transaction has read or written anything that is not committed.
  bool depended() const { return (stamp_ | taken_) != 0; }
  void set_time(Millis now) { now_ = now; }
  // The next record will start at log position `end`, and everything before `committed` is safe.
  void set_positions(uint64_t committed, uint64_t end) {
    committed_ = committed;
    uncommitted_ = logged() ? end + 1 - committed : 0;
    set_safe(logged() ? committed : end + 1);
  }
  void set_safe(uint32_t ticket) { safe_.store(ticket, std::memory_order_relaxed); }
  void expire();
  void clear();
  uint64_t schema() const;
  uint64_t hash() const;

  // A record holds one transaction: its length, the time, and each changed object's number and changes.
  static constexpr size_t kRecordHeader = 8;
  // An upper bound on the next record; kRecordHeader if nothing has changed.
  size_t record_size() const;
  size_t write_record(uint8_t* out);
  // The same for about `bytes` of the changes.
  size_t part_size(size_t bytes) const;
  size_t write_part(uint8_t* out, size_t bytes);
  size_t bookmarks_size() const;
  size_t write_bookmarks(uint8_t* out) const;
  bool apply_record(Bytes record);
  // Marks the next part of the state as changed. True when all of it has been marked.
  bool copy(CopyCursor& cursor, size_t bytes);

  void start_audit(uint32_t id);
  // Hashes the next piece, and writes the record that has replicas do the same. Nothing may be unlogged.
  static constexpr size_t kAuditRecord = kRecordHeader + 16;
  void write_audit_record(uint8_t* out, uint32_t slots);
  const Audit& audit() const { return audit_; }

 private:
  struct Piece {
    uint32_t audit = 0;
    uint16_t object = 0;
    uint32_t from = 0;
    uint32_t to = 0;  // UINT32_MAX ends the object
  };

  void hash_piece(const Piece& piece);
  void write_header(uint8_t* record, size_t size) const;

  struct Member {
    std::string name;
    Object* object;
  };

  Millis now_ = 0;
  uint32_t committed_ = 0;  // the low half: a position that has wrapped can only cause a needless wait
  uint32_t uncommitted_ = 0;
  std::atomic<uint32_t> safe_ = 0;
  Stamp stamp_ = 0;
  Stamp taken_ = 0;
  Mode mode_ = Mode::kLocal;
  bool repeatable_ = false;
  std::atomic<bool> strayed_ = false;
  bool stepped_down_ = false;
  Millis stepped_down_at_ = 0;
  std::vector<Member> members_;
  Audit audit_;
  Piece next_piece_;
};

}  // namespace flowkeel
