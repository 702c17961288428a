// A fixed-capacity hash table whose entries expire.
#pragma once

#include <flowkeel/net/prefetch.hh>
#include <flowkeel/state/codec.hh>
#include <flowkeel/state/hash_index.hh>
#include <flowkeel/state/partition.hh>
#include <flowkeel/state/slot_set.hh>
#include <flowkeel/state/step_log.hh>

#include <typeinfo>

namespace flowkeel {

inline constexpr uint32_t kLargestTable = 1 << 27;
// As a timeout: the entry never expires.
inline constexpr Millis kUntilErased = 0x7fffffff;

// Why an entry begins or ends.
enum class Turnover : uint8_t { kInserted, kExpired, kErased };

// A Record is state (see codec.hh) with `Key key(unsigned which) const` for each of its `Keys` keys.
// An entry's keys never change. An entry lives until it has gone unfound for its timeout.
template <class Record, unsigned Keys = 1>
class Table : public Object {
  struct Slot {
    Record record;
    Millis seen;         // exact, and soft
    Millis seen_logged;  // at most a quarter of the timeout behind `seen`
    Millis timeout : 31;
    uint32_t changed : 1;
    uint32_t written;
  };

 public:
  using Key = decltype(std::declval<const Record&>().key(0));

  // Valid until the next insert, erase or expiry.
  class Entry {
   public:
    Entry() = default;
    explicit operator bool() const { return slot_ != nullptr; }
    const Record& operator*() const { return slot_->record; }
    const Record* operator->() const { return &slot_->record; }
    // The key by which it was found.
    unsigned which() const { return which_; }

   private:
    friend class Table;
    Entry(Slot* slot, unsigned which) : slot_(slot), which_(which) {}
    Slot* slot_ = nullptr;
    unsigned which_ = 0;
  };

  // Call once, before anything else. False if `capacity` is out of range or there is not enough memory.
  // The seed shapes only this copy's index; a secret one keeps senders from choosing keys that collide.
  [[nodiscard]] bool allocate(uint32_t capacity, uint64_t seed = random_seed()) {
    if (capacity == 0 || capacity > kLargestTable) return false;
    if (!pages_.allocate(capacity * sizeof(Slot)) || !index_.allocate(size_t{capacity} * Keys)) return false;
    slots_ = static_cast<Slot*>(pages_.data());
    capacity_ = capacity;
    seed_ = seed;
    used_.reset(capacity);
    changed_.reserve(std::min(capacity, 2 * kSweep));
    return true;
  }

  // Is told of each entry that begins or ends here, in the transaction that does it; not on a replica. It may change
  // other objects, but not this table. A replay tells it again.
  using Watcher = std::function<void(const Record&, Turnover)>;
  void watch(Watcher watcher) { watchers_.push_back(std::move(watcher)); }

  // For sharing it with other instances: is told of each update, and each touch that is logged, before it is made.
  using Follower = std::function<void(const Record& before, const Record& after)>;
  void follow(Follower follower) { follower_ = std::move(follower); }

  uint32_t size() const { return used_.size(); }
  uint32_t capacity() const { return capacity_; }
  size_t memory() const { return pages_.size() + index_.memory() + used_.memory(); }
  // Inserts that found the table full. Soft.
  uint64_t refusals() const { return refusals_; }

  // To hide cache misses, take a whole batch through each of these three steps in turn, then find().
  uint64_t hash_of(const Key& key) const { return hash_key(key, seed_); }
  void prefetch_bucket(uint64_t hash) const { index_.prefetch(hash); }
  // False if the key is most likely missing.
  [[gnu::always_inline]] bool prefetch_entry(uint64_t hash) const {
    uint32_t entry = index_.guess(hash);
    if (entry == HashIndex::kMissing) return false;
    const Slot* slot = &slots_[entry / Keys];
    prefetch(slot);
    if constexpr (64 % sizeof(Slot) != 0) prefetch(&slot->written);
    if constexpr (sizeof(Slot) > 64) prefetch(reinterpret_cast<const char*>(slot) + 64);
    return true;
  }

  // Finds an entry without keeping it alive.
  Entry look_up(const Key& key) { return look_up(key, hash_of(key)); }
  [[gnu::always_inline]] Entry look_up(const Key& key, uint64_t hash) {
    uint32_t entry =
        index_.find(hash, [&](uint32_t e) { return slots_[e / Keys].record.key(e % Keys) == key; });
    if (entry != HashIndex::kMissing) [[likely]] {
      Slot& slot = slots_[entry / Keys];
      if (!expired(slot)) [[likely]] {
        partition().note_read(slot.written);
        return {&slot, entry % Keys};
      }
      remove(slot, Turnover::kExpired);
    }
    // A miss is a read too: of the erase that may have caused it.
    partition().note_read(erased_);
    return {};
  }

  // Restarts an entry's timeout. It is logged only now and then, and no packet waits for it.
  [[gnu::always_inline]] void touch(Entry entry) {
    Slot& slot = *entry.slot_;
    if (!partition().writable()) [[unlikely]]
      return;
    slot.seen = partition().now();
    if (slot.seen - slot.seen_logged > slot.timeout / 4U) [[unlikely]]
      log_touch(slot);
  }

  Entry find(const Key& key) { return find(key, hash_of(key)); }
  Entry find(const Key& key, uint64_t hash) {
    Entry entry = look_up(key, hash);
    if (entry) touch(entry);
    return entry;
  }

  // None of the record's keys may be in the table. A full table evicts nothing: the result is then empty.
  Entry insert(const Record& record, Millis timeout) {
    if (!partition().writable()) return {};
    // Sweeping faster than inserting keeps expired entries from filling the table under any load.
    sweep(size() == capacity_ ? 16 : 2);
    if (size() == capacity_) {
      refusals_++;
      return {};
    }
    uint32_t at = used_.lowest_free();
    link(at, record);
    Entry entry(&slots_[at], 0);
    write(slots_[at], record, timeout);
    tell(record, Turnover::kInserted);
    return entry;
  }

  // `record` must have the entry's keys.
  void update(Entry entry, const Record& record, Millis timeout) {
    if (!partition().writable()) return;
    if (follower_) [[unlikely]]
      follower_(*entry, record);
    write(*entry.slot_, record, timeout);
  }

  // The same without keeping the entry alive.
  void amend(Entry entry, const Record& record) {
    if (!partition().writable()) return;
    if (follower_) [[unlikely]]
      follower_(*entry, record);
    entry.slot_->record = record;
    entry.slot_->written = partition().note_write();
    mark_changed(*entry.slot_);
  }

  // For an entry that changes a little with every packet. It takes the step and stays alive, and replicas get only the
  // step. So take() must depend on nothing but the step and the record's described members, and keep its keys.
  template <TakesSteps Same = Record>
  [[gnu::always_inline]] void advance(Entry entry, const typename Same::Step& step) {
    if (!partition().writable()) [[unlikely]]
      return;
    Slot& slot = *entry.slot_;
    slot.record.take(step);
    // A snapshot spans many packets, so the whole entry is the shorter.
    if (partition().repeatable()) return update(entry, slot.record, slot.timeout);
    touch(entry);
    slot.written = partition().note_write();
    if (partition().logged() && !slot.changed) steps_.add((&slot - slots_) | kStep, step);
  }

  void erase(Entry entry) { remove(*entry.slot_, Turnover::kErased); }

  // For the members that describe() leaves out. Nothing is logged, and they start afresh on another node.
  Record& soft(Entry entry) { return entry.slot_->record; }

  // For handlers: no packet waits, and nothing is kept alive.
  template <class Visit>
  void for_each(Visit visit) const {
    for (uint32_t at = 0; at < used_.extent(); at++) {
      if (used_.contains(at)) visit(slots_[at].record);
    }
  }

  // For handlers too. Null if there is none.
  const Record* peek(const Key& key) const {
    uint32_t entry =
        index_.find(hash_of(key), [&](uint32_t e) { return slots_[e / Keys].record.key(e % Keys) == key; });
    return entry == HashIndex::kMissing || expired(slots_[entry / Keys]) ? nullptr
                                                                         : &slots_[entry / Keys].record;
  }

  // For choosing what to evict: the entry in each slot below slots(), or an empty one. No packet waits.
  uint32_t slots() const { return used_.extent(); }
  Entry at(uint32_t slot) {
    return slot < slots() && used_.contains(slot) ? Entry(&slots_[slot], 0) : Entry();
  }
  Millis timeout(Entry entry) const { return entry.slot_->timeout; }
  // The least time that it can have gone unfound; negative while an earlier head's slack lasts. Soft.
  int32_t idle(Entry entry) const {
    const Slot& slot = *entry.slot_;
    bool stale = !partition().repeatable() && partition().stepped_down_since(slot.seen);
    return static_cast<int32_t>(partition().now() -
                                (stale ? slot.seen_logged + slot.timeout / 4U : slot.seen));
  }

  // For sharing too: how long ago the entry was last known to be found, and taking another instance's word for that.
  Millis unlogged_for(Entry entry) const { return partition().now() - entry.slot_->seen_logged; }
  void backdate(Entry entry, Millis idle, bool slack) {
    Slot& slot = *entry.slot_;
    slot.seen_logged =
        partition().now() - (slot.timeout == kUntilErased ? 0 : std::min(idle, kLongestTimeout));
    slot.seen = slot.seen_logged + (slack ? slot.timeout / 4U : 0);
  }

 protected:
  uint64_t schema() const override {
    uint64_t hash = codec::schema<Record>(hash_text("table", capacity_));
    if constexpr (TakesSteps<Record>) hash = codec::schema<typename Record::Step>(hash);
    return hash;
  }

  uint32_t extent() const override { return used_.extent(); }

  uint64_t hash(uint32_t from, uint32_t to) const override {
    uint64_t sum = 0;
    for (uint32_t at = from; at < std::min(to, used_.extent()); at++) {
      const Slot& slot = slots_[at];
      if (used_.contains(at)) sum += codec::hash(slot.record, hash_key(slot.seen_logged, at) + slot.timeout);
    }
    return sum;
  }

  void clear() override {
    if (used_.extent() == 0) return;
    if (size() > capacity_ / 16) {
      index_.clear();
    } else {
      for (uint32_t at = 0; at < used_.extent(); at++) {
        if (used_.contains(at)) unlink(at);
      }
    }
    used_.reset(capacity_);
    swept_ = 0;
    for (uint32_t at : changed_) slots_[at].changed = 0;
    changed_.clear();
    steps_.clear();
  }

  size_t changes_size() const override { return size_of_changes(changed_.size()); }
  void write_changes(Writer& out) override { write_last_changes(out, changed_.size()); }
  size_t part_size(size_t bytes) const override { return size_of_changes(changes_in(bytes)); }
  void write_part(Writer& out, size_t bytes) override { write_last_changes(out, changes_in(bytes)); }

  // Where the sweep has got to decides when a table is full.
  uint64_t bookmark() const override { return uint64_t{used_.extent()} << 32 | swept_; }
  void set_bookmark(uint64_t bookmark) override {
    used_.set_extent(std::min<uint32_t>(bookmark >> 32, capacity_));
    swept_ = static_cast<uint32_t>(bookmark);
  }

  bool apply_changes(Reader& in) override {
    for (auto count = in.get<uint32_t>(); count > 0; count--) {
      auto word = in.get<uint32_t>();
      uint32_t at = word & ~(kErased | kStep);
      if (!in.ok() || at >= capacity_) return false;
      if ((word & kStep) != 0) {
        if (!apply_step(at, in)) return false;
      } else if ((word & kErased) == 0) {
        apply_slot(at, in);
      } else if (used_.contains(at)) {
        unlink(at);
      }
    }
    return in.ok();
  }

  bool copy(uint32_t& cursor, size_t bytes) override {
    for (size_t wanted = bytes / logged_size_ + 1; cursor < used_.extent() && wanted > 0; cursor++) {
      if (!used_.contains(cursor)) continue;
      mark_changed(slots_[cursor]);
      wanted--;
    }
    return cursor >= used_.extent();
  }

  void expire() override { sweep(std::min(kSweep, used_.extent() / 64 + 16)); }

  uint64_t shape() const override { return codec::schema<Record>(hash_text("table")); }

  uint64_t take_over(Object& old) override {
    // Addresses, because two versions of a package may give one name to different layouts.
    if (&typeid(old) == &typeid(*this) && static_cast<Table&>(old).capacity_ == capacity_) {
      swap_contents(static_cast<Table&>(old));
      return 0;
    }
    clear();
    uint64_t lost = 0;
    read_whole(old, [&](Reader& in) {
      for (auto count = in.get<uint32_t>(); count > 0; count--) {
        in.get<uint32_t>();  // its former slot
        if (size() < capacity_) {
          apply_slot(used_.lowest_free(), in);
          continue;
        }
        in.get<Millis>();
        in.get<Millis>();
        codec::read<Record>(in);
        lost++;
      }
    });
    return lost;
  }

 private:
  static constexpr uint32_t kErased = 1U << 31, kStep = 1U << 30;
  static constexpr uint32_t kSweep = 1024;

  [[gnu::always_inline]] bool expired(const Slot& slot) const {
    auto older = [&](Millis time) {
      return static_cast<int32_t>(partition().now() - time) > static_cast<int32_t>(slot.timeout);
    };
    if (!older(slot.seen)) [[likely]]
      return false;
    // What this node saw as an earlier head is no longer exact, and needs the slack that a replica adds.
    return !partition().stepped_down_since(slot.seen) || older(slot.seen_logged + slot.timeout / 4U);
  }

  [[gnu::noinline]] void remove(Slot& slot, Turnover why) {
    if (!partition().writable()) return;
    unlink(&slot - slots_);
    erased_ = partition().note_write();
    mark_changed(slot);
    tell(slot.record, why);
  }

  void write(Slot& slot, const Record& record, Millis timeout) {
    slot.record = record;
    slot.timeout = timeout == kUntilErased ? timeout : std::min(timeout, kLongestTimeout);
    slot.seen = slot.seen_logged = partition().now();
    slot.written = partition().note_write();
    mark_changed(slot);
  }

  [[gnu::noinline]] void log_touch(Slot& slot) {
    if (follower_) follower_(slot.record, slot.record);
    slot.seen_logged = slot.seen;
    mark_changed(slot);
  }

  void tell(const Record& record, Turnover why) const {
    for (const Watcher& watcher : watchers_) watcher(record, why);
  }

  size_t changes_in(size_t bytes) const { return std::min(changed_.size(), bytes / logged_size_ + 1); }
  size_t size_of_changes(size_t count) const {
    return count + steps_.count() == 0 ? 0 : sizeof(uint32_t) + steps_.bytes().size() + count * logged_size_;
  }

  void write_last_changes(Writer& out, size_t count) {
    constexpr size_t kAhead = 8;
    out.put<uint32_t>(steps_.count() + count);
    // Steps go first, because an entry that is logged whole has taken them already.
    out.put_bytes(steps_.bytes());
    steps_.clear();
    size_t first = changed_.size() - count;
    for (size_t i = first; i < changed_.size(); i++) {
      if (i + kAhead < changed_.size()) prefetch(&slots_[changed_[i + kAhead]]);
      uint32_t at = changed_[i];
      Slot& slot = slots_[at];
      slot.changed = 0;
      out.put<uint32_t>(used_.contains(at) ? at : at | kErased);
      if (!used_.contains(at)) continue;
      out.put<Millis>(slot.seen_logged);
      out.put<Millis>(slot.timeout);
      codec::write(out, slot.record);
    }
    changed_.resize(first);
  }

  void mark_changed(Slot& slot) {
    if (slot.changed || !partition().logged()) return;
    slot.changed = 1;
    changed_.push_back(&slot - slots_);
  }

  void link(uint32_t at, const Record& record) {
    used_.insert(at);
    for (unsigned which = 0; which < Keys; which++)
      index_.insert(hash_of(record.key(which)), at * Keys + which);
  }

  void unlink(uint32_t at) {
    used_.erase(at);
    for (unsigned which = 0; which < Keys; which++) {
      index_.erase(hash_of(slots_[at].record.key(which)), at * Keys + which);
    }
  }

  void apply_slot(uint32_t at, Reader& in) {
    Slot& slot = slots_[at];
    slot.seen_logged = in.get<Millis>();
    slot.timeout = in.get<Millis>();
    // The head may have seen the entry this much later without saying so.
    slot.seen = slot.seen_logged + slot.timeout / 4U;
    auto record = codec::read<Record>(in);
    for (unsigned which = 0; which < Keys; which++) {
      if (used_.contains(at) && slot.record.key(which) != record.key(which)) unlink(at);
    }
    if (!used_.contains(at)) link(at, record);
    slot.record = record;
  }

  bool apply_step(uint32_t at, Reader& in) {
    if constexpr (TakesSteps<Record>) {
      auto step = codec::read<typename Record::Step>(in);
      // A learner may not have been sent the entry yet.
      if (used_.contains(at)) slots_[at].record.take(step);
    }
    return TakesSteps<Record>;
  }

  void swap_contents(Table& other) {
    std::swap(slots_, other.slots_);
    std::swap(seed_, other.seed_);
    std::swap(swept_, other.swept_);
    std::swap(used_, other.used_);
    index_.swap(other.index_);
    pages_.swap(other.pages_);
  }

  void sweep(uint32_t slots) {
    for (slots = std::min(slots, used_.extent()); slots > 0; slots--, swept_++) {
      if (swept_ >= used_.extent()) swept_ = 0;
      if (used_.contains(swept_) && expired(slots_[swept_])) remove(slots_[swept_], Turnover::kExpired);
    }
  }

  Slot* slots_ = nullptr;
  uint64_t seed_ = 0;
  HashIndex index_;
  uint32_t erased_ = 0;  // the write that last erased anything
  uint32_t capacity_ = 0;
  uint32_t swept_ = 0;
  uint64_t refusals_ = 0;
  size_t logged_size_ = sizeof(uint32_t) + 2 * sizeof(Millis) + codec::size<Record>();
  SlotSet used_;
  std::vector<uint32_t> changed_;
  StepLog steps_;
  std::vector<Watcher> watchers_;
  Follower follower_;
  Pages pages_;
};

}  // namespace flowkeel
