// Makes an ordinary Table convergent. Its users go on as before, and finding an entry costs no more.
//
// Each key has a version. A deletion beats all else of its generation, and making the key again starts a new one. Within a
// generation, records are joined; a write that a join would undo takes a new revision instead.
#pragma once

#include <flowkeel/state/convergent.hh>
#include <flowkeel/state/table.hh>
#include <flowkeel/state/value.hh>

#include <deque>
#include <optional>

namespace flowkeel::geo {

struct Version {
  static constexpr uint32_t kDeleted = UINT32_MAX;

  uint64_t generation = 0;
  uint32_t revision = 0;

  bool deleted() const { return revision == kDeleted; }
  auto operator<=>(const Version&) const = default;
  void describe(auto& field) {
    field("generation", generation);
    field("revision", revision);
  }
};

// Orders any state by its fields, in turn.
template <class T>
std::vector<uint64_t> rank_of(T value) {
  std::vector<uint64_t> fields;
  codec::walk(value, [&]<class Scalar>(std::string_view, Scalar& scalar) {
    fields.push_back(static_cast<uint64_t>(scalar) ^ (std::is_signed_v<Scalar> ? uint64_t{1} << 63 : 0));
  });
  return fields;
}

template <class T>
T greater_of(const T& one, const T& other) {
  return rank_of(one) < rank_of(other) ? other : one;
}

template <class T>
bool is_same_state(const T& one, const T& other) {
  return codec::hash(one, 0) == codec::hash(other, 0);
}

template <class Record, unsigned Keys = 1>
class FlowTable : public Convergent {
  static_assert(!TakesSteps<Record>, "advance() cannot be shared");

 public:
  using Base = Table<Record, Keys>;
  using Key = typename Base::Key;

  struct Rules {
    // It must be commutative, associative and idempotent.
    std::function<Record(const Record&, const Record&)> join = greater_of<Record>;
    // Of a joined record that is neither of the two. By default the longer of theirs.
    std::function<Millis(const Record&)> timeout{};
    // Is told what another instance has written, and what was here of the same generation, if anything.
    std::function<void(const Record* before, const Record& after)> heard{};
    bool touched =
        true;  // find() keeps entries alive, which the others learn up to a quarter of the timeout late
    bool latest = false;  // every change beats those that its writer had seen
  };

  // `table` must outlive it.
  explicit FlowTable(Base& table, Rules rules = {}) : table_(table), rules_(std::move(rules)) {
    table.watch([this](const Record& record, Turnover why) { note_turnover(record.key(0), why); });
    table.follow([this](const Record& before, const Record& after) { note_write(before, after); });
  }

  // After the table's own. A quarter more keys may be deleted ones that not all instances know of yet.
  [[nodiscard]] bool allocate() {
    return marks_.allocate(std::min(table_.capacity() + table_.capacity() / 4 + 16, kLargestTable));
  }
  size_t memory() const { return marks_.memory(); }

  // The table itself is declared by its owner.
  void declare(const Declare& declare) override {
    declare(".marks", marks_);
    declare(".generation", generation_);
  }
  uint64_t kind() const override { return codec::schema<Record>(hash_text("flow table")); }
  void wake() override {
    buried_.clear();
    surveyed_ = 0;
  }
  size_t unsent() const override { return dirty_.size() * (key_size_ + record_size_); }
  size_t tombstones() const override { return marks_.size() - std::min(marks_.size(), table_.size()); }
  uint64_t generation() const override { return generation_.peek(); }
  void raise_generation(uint64_t least) override {
    if (least > generation()) generation_.set(least);
  }

  void flush(Deltas& out) override {
    for (const Key& key : dirty_) {
      auto mark = marks_.look_up(key);
      if (mark && std::exchange(marks_.soft(mark).dirty, false)) write(*mark, out);
    }
    dirty_.clear();
  }

  bool scan(uint64_t& cursor, Deltas& out, size_t bytes) override {
    for (size_t steps = bytes / (key_size_ + record_size_) + 1; steps > 0 && cursor < marks_.slots();
         steps--) {
      if (auto mark = marks_.at(cursor++)) write(*mark, out);
    }
    return cursor >= marks_.slots();
  }

  bool merge(Reader& in) override {
    const auto version = codec::read<Version>(in);
    if (version.deleted()) {
      const auto key = codec::read<Key>(in);
      if (in.ok()) take_deletion(key, version);
      return in.ok();
    }
    const auto life = codec::read<Life>(in);
    const auto record = codec::read<Record>(in);
    if (in.ok()) take_record(record, version, life);
    return in.ok();
  }

  void collect(uint32_t round) override {
    // A promoted replica has tombstones that are in no list.
    for (uint32_t end = std::min<uint64_t>(uint64_t{surveyed_} + kStep, marks_.slots()); surveyed_ < end;
         surveyed_++) {
      if (auto mark = marks_.at(surveyed_); mark && mark->version.deleted()) bury(mark);
    }
    if (surveyed_ >= marks_.slots()) surveyed_ = UINT32_MAX;
    for (uint32_t steps = kStep; steps > 0 && !buried_.empty() && buried_.front().round < round; steps--) {
      auto mark = marks_.look_up(buried_.front().name);
      if (mark && mark->version.deleted() && mark->round == buried_.front().round) forget(mark);
      buried_.pop_front();
    }
  }

 private:
  static constexpr uint32_t kStep = 512;

  struct Mark {
    Key name{};
    Version version;
    // Soft.
    bool dirty = false;
    uint32_t round = 0;  // in which it was last buried

    Key key(unsigned) const { return name; }
    void describe(auto& field) {
      field("name", name);
      field("version", version);
    }
  };

  struct Life {
    Millis timeout = 0;
    Millis idle = 0;

    void describe(auto& field) {
      field("timeout", timeout);
      field("idle", idle);
    }
  };

  struct Grave {
    Key name;
    uint32_t round;
  };

  using MarkEntry = typename Table<Mark>::Entry;

  // While it lives, what happens to the table is no news.
  struct Merging {
    explicit Merging(bool& flag) : flag(flag) { flag = true; }
    ~Merging() { flag = false; }
    bool& flag;
  };

  void bury(MarkEntry mark) {
    marks_.soft(mark).round = seat->round;
    buried_.push_back({mark->name, seat->round});
  }

  void forget(MarkEntry mark) {
    raise_generation(mark->version.generation + 1);
    marks_.erase(mark);
  }

  MarkEntry set_version(const Key& key, Version version) {
    MarkEntry mark = marks_.look_up(key);
    if (!mark) mark = marks_.insert({key, version}, kUntilErased);
    if (!mark) refusals++;
    if (!mark) return mark;
    if (mark->version != version) marks_.amend(mark, {key, version, mark->dirty, 0});
    if (!version.deleted()) return mark;
    bury(mark);
    // Whichever entry next has one of its other keys must beat it.
    if (Keys > 1) raise_generation(version.generation + 1);
    return mark;
  }

  void make_dirty(MarkEntry mark) {
    if (mark && !std::exchange(marks_.soft(mark).dirty, true)) dirty_.push_back(mark->name);
    // While nothing is flushed, keys that come and go must not pile up.
    if (dirty_.size() <= 2 * size_t{marks_.capacity()}) return;
    dirty_.clear();
    marks_.for_each([&](const Mark& each) {
      if (each.dirty) dirty_.push_back(each.name);
    });
  }

  void note_turnover(const Key& key, Turnover why) {
    if (seat == nullptr || (merging_ && why != Turnover::kExpired)) return;
    MarkEntry mark = marks_.look_up(key);
    if (why == Turnover::kInserted)
      return make_dirty(
          set_version(key, {std::max(generation(), mark ? mark->version.generation + 1 : 0), 0}));
    if (!mark) return;
    // Each copy expires by itself, since another instance may have seen the flow more lately.
    why == Turnover::kExpired ? forget(mark)
                              : make_dirty(set_version(key, {mark->version.generation, Version::kDeleted}));
  }

  void note_write(const Record& before, const Record& after) {
    if (seat == nullptr || merging_) return;
    MarkEntry mark = marks_.look_up(after.key(0));
    if (!mark) return note_turnover(after.key(0), Turnover::kInserted);
    if (!is_same_state(before, after) &&
        (rules_.latest || !is_same_state(rules_.join(before, after), after))) {
      const Version next{mark->version.generation, mark->version.revision + 1};
      mark = set_version(after.key(0), next.deleted() ? Version{next.generation + 1, 0} : next);
    }
    make_dirty(mark);
  }

  // A copy of the mark, since looking the entry up may expire both.
  void write(Mark mark, Deltas& out) {
    const size_t common = codec::size<Version>();
    if (mark.version.deleted()) {
      Writer delta = out.add(common + codec::size<Key>());
      codec::write(delta, mark.version);
      codec::write(delta, mark.name);
    } else if (auto entry = table_.look_up(mark.name)) {
      Writer delta = out.add(common + codec::size<Life>() + record_size_);
      codec::write(delta, mark.version);
      codec::write(delta, Life{table_.timeout(entry), table_.unlogged_for(entry)});
      codec::write(delta, *entry);
    }
  }

  void take_deletion(const Key& key, Version version) {
    const Merging merging(merging_);
    auto entry = table_.look_up(key);
    if (MarkEntry mark = marks_.look_up(key); mark && version <= mark->version) return;
    if (entry) table_.erase(entry);
    set_version(key, version);
  }

  void drop(const Key& key) {
    if (auto entry = table_.look_up(key)) table_.erase(entry);
    if (MarkEntry mark = marks_.look_up(key)) marks_.erase(mark);
  }

  // Of two entries that share some other key than the first, every instance keeps the same one.
  bool beats_rivals(const Record& record, Version version) {
    for (unsigned which = 1; which < Keys; which++) {
      auto rival = table_.look_up(record.key(which));
      if (!rival || rival->key(0) == record.key(0)) continue;
      const Key name = rival->key(0);
      const Mark* mark = marks_.peek(name);
      const uint64_t generation = mark != nullptr ? mark->version.generation : 0;
      if (std::pair(generation, rank_of(name)) > std::pair(version.generation, rank_of(record.key(0))))
        return false;
      drop(name);
    }
    return true;
  }

  void take_record(const Record& theirs, Version version, Life life) {
    const Merging merging(merging_);
    const Key key = theirs.key(0);
    auto entry = table_.look_up(key);
    const Mark* mark = marks_.peek(key);
    if (mark != nullptr && version < mark->version) {
      // A newcomer may have made the key before it knew the generation. Others may have forgotten this deletion.
      if (mark->version.deleted()) make_dirty(set_version(key, mark->version));
      return;
    }
    std::optional<Record> before;
    if (entry && mark != nullptr && mark->version.generation == version.generation) before = *entry;
    Record next = theirs;
    if (before && version == mark->version) {
      next = rules_.join(*before, theirs);
      life = life_of(next, *before, {table_.timeout(entry), table_.unlogged_for(entry)}, theirs, life);
    }
    if (!beats_rivals(next, version)) return drop(key);
    if (entry && !(before && has_keys_of(*entry, next))) table_.erase(std::exchange(entry, {}));
    if (entry) {
      // An equal record keeps its soft members.
      table_.update(entry, is_same_state(*entry, next) ? Record(*entry) : next, life.timeout);
    } else {
      entry = table_.insert(next, life.timeout);
    }
    if (!entry) refusals++;
    if (!entry) return drop(key);
    table_.backdate(entry, life.idle, rules_.touched);
    if (!set_version(key, version)) return drop(key);
    if (rules_.heard) rules_.heard(before ? &*before : nullptr, next);
  }

  Life life_of(const Record& joined, const Record& mine, Life own, const Record& theirs, Life other) const {
    const bool is_mine = is_same_state(joined, mine);
    const bool is_theirs = is_same_state(joined, theirs);
    const Millis idle = std::min(own.idle, other.idle);
    if (is_mine && is_theirs) return own.idle <= other.idle ? own : other;
    if (is_mine || is_theirs) return {is_mine ? own.timeout : other.timeout, idle};
    return {rules_.timeout ? rules_.timeout(joined) : std::max(own.timeout, other.timeout), idle};
  }

  static bool has_keys_of(const Record& one, const Record& other) {
    for (unsigned which = 1; which < Keys; which++) {
      if (one.key(which) != other.key(which)) return false;
    }
    return true;
  }

  Base& table_;
  const Rules rules_;
  const size_t key_size_ = codec::size<Mark>();
  const size_t record_size_ = codec::size<Record>();
  Table<Mark> marks_;
  Value<uint64_t> generation_;
  std::vector<Key> dirty_;
  std::deque<Grave> buried_;
  uint32_t surveyed_ = 0;
  bool merging_ = false;
};

}  // namespace flowkeel::geo
