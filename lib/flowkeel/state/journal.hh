// What makes a run repeatable. Under rollback recovery a journal notes the order in which threads took each lock,
// and every value that came from outside the declared state. A replay reads them back. Under any other protection
// no journal is kept, and these calls cost one test.
#pragma once

#include <flowkeel/net/bytes.hh>
#include <flowkeel/net/sharding.hh>

#include <atomic>
#include <type_traits>
#include <vector>

namespace flowkeel {

class Journal;

// The journal of the transaction that this thread is running; null outside one.
extern thread_local constinit Journal* current_journal;

// Tests switch these off, to show that they would notice. Nothing else can.
struct JournalSafeguards {
  bool order = true;
  bool values = true;
};
extern JournalSafeguards journal_safeguards;

// Stands beside a lock, which may be recursive, and orders its holders. A lock must be given up in the transaction
// that took it. Outside a transaction the lock is taken and nothing is noted, which suits only readers.
class Order {
 public:
  // In this order: will_lock(), take the lock, locked(), the work, will_unlock(), give the lock up.
  inline void will_lock();
  inline void locked();
  inline void will_unlock();

  // For a lock that may be refused: `try_lock` returns whether it was taken, and `lock` waits for it.
  template <class TryLock, class Lock>
  bool attempt(TryLock try_lock, Lock lock);

  // For a seqlock's reader, which takes no lock. It passes all that it loads through observe(), the sequence
  // number included, and calls this once the read has proved valid. False if it must read again all the same: a
  // replay has lost the write that it saw.
  [[nodiscard]] inline bool was_read();

 private:
  friend class Journal;

  std::atomic<uint64_t> released_ = 0;  // who last gave the lock up, as a Journal::Mark
  std::atomic<Journal*> holder_ = nullptr;
  uint32_t depth_ = 0;
};

// One shard's journal. Its steps are the times that it gave up a lock.
class alignas(64) Journal {
 public:
  enum class Phase : uint8_t {
    kRecording,
    kReplaying,
    kFinishing,  // the log has ended in the middle of a transaction, which goes on unlogged
  };

  // A packet access log: the transaction's `access`-th access came after step `step` of shard `shard`. Accesses
  // that follow from what the shard has already waited for have none.
  struct Pal {
    uint32_t access;
    uint8_t shard;
    uint64_t step;
  };
  static constexpr size_t kPalSize = 13;

  // How a replay lets other shards run.
  class Waiter {
   public:
    virtual ~Waiter() = default;
    virtual void yield() = 0;
  };

  // `all` has the journals of every shard, this one among them.
  void join(std::span<Journal* const> all, unsigned shard, Waiter& waiter);
  Phase phase() const { return phase_; }

  // No shard may be running.
  void start_recording();
  void start_replaying(uint64_t steps);
  void start_finishing();

  void begin_record();
  Bytes pals() const { return pals_; }
  Bytes values() const { return values_; }
  uint64_t steps() const { return steps_.load(std::memory_order_acquire); }

  // Both must last until end_replay(), which says whether the transaction used exactly what was logged.
  void begin_replay(Bytes pals, Bytes values);
  bool end_replay(uint64_t steps);
  // Whether the replay waits for a step that has not been taken, or a lock that is held.
  bool blocked() const;

  void observe(void* value, size_t size);

 private:
  friend class Order;

  using Mark = uint64_t;  // a step, and the shard in its low bits

  void await(Order& order);
  bool claim(Order& order);
  void note(const Order& order);
  void follow_log();
  void release(Order& order);

  Phase phase_ = Phase::kRecording;
  unsigned shard_ = 0;
  uint32_t accesses_ = 0;
  std::span<Journal* const> all_;
  Waiter* waiter_ = nullptr;
  std::vector<uint8_t> pals_;
  std::vector<uint8_t> values_;
  std::array<uint64_t, kMostShards> known_{};  // the last step of each shard that this one has come after

  Bytes logged_pals_;
  Reader logged_values_{{}};
  const Pal* awaited_ = nullptr;
  const Order* contended_ = nullptr;

  // Other shards read these. Steps only rise in one process, so a Mark from an earlier term means nothing.
  alignas(64) std::atomic<uint64_t> steps_ = 0;
  std::atomic<uint64_t> replayed_ = 0;
};

// Passes on bytes that do not follow from declared state and input: a time, a random number, a decision drawn from
// soft state. A replay puts the logged bytes in their place.
inline void observe(void* value, size_t size) {
  if (current_journal != nullptr) current_journal->observe(value, size);
}

template <class T>
T observed(T value) {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>);
  observe(&value, sizeof value);
  return value;
}

inline bool replaying() {
  return current_journal != nullptr && current_journal->phase() == Journal::Phase::kReplaying;
}

inline void Order::will_lock() {
  Journal* journal = current_journal;
  if (journal != nullptr && journal->phase_ != Journal::Phase::kRecording) [[unlikely]]
    journal->await(*this);
}

inline void Order::locked() {
  Journal* journal = current_journal;
  if (journal == nullptr || depth_++ != 0 || journal->phase_ != Journal::Phase::kRecording) return;
  journal->note(*this);
}

inline void Order::will_unlock() {
  if (current_journal != nullptr && --depth_ == 0) current_journal->release(*this);
}

inline bool Order::was_read() {
  Journal* journal = current_journal;
  if (journal == nullptr) return true;
  if (journal->phase_ == Journal::Phase::kRecording) journal->note(*this);
  if (journal->phase_ != Journal::Phase::kReplaying) return true;
  journal->follow_log();
  return journal->phase_ == Journal::Phase::kReplaying;
}

template <class TryLock, class Lock>
bool Order::attempt(TryLock try_lock, Lock lock) {
  if (current_journal == nullptr || current_journal->phase_ == Journal::Phase::kRecording) {
    if (!observed(try_lock())) return false;
  } else {
    if (!current_journal->claim(*this)) return false;
    lock();
  }
  locked();
  return true;
}

}  // namespace flowkeel
