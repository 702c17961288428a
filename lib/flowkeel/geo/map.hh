// Convergent maps, sets and registers. Keys and values are state (see codec.hh), and a key has no padding.
#pragma once

#include <flowkeel/geo/flow_table.hh>

namespace flowkeel::geo {

template <class Key, class T>
struct Pair {
  Key name{};
  T value{};

  Key key(unsigned) const { return name; }
  void describe(auto& field) {
    field("name", name);
    field("value", value);
  }
};

// A base, so that the table is made before what shares it.
template <class Record>
struct OwnTable {
  Table<Record> table;
};

template <class Key, class T>
class Map : private OwnTable<Pair<Key, T>>, public FlowTable<Pair<Key, T>> {
  using Record = Pair<Key, T>;
  using Shared = FlowTable<Record>;
  using OwnTable<Record>::table;

 public:
  // Chooses between, or combines, values that were set at the same time. It must be commutative, associative and
  // idempotent.
  using Winner = std::function<T(const T&, const T&)>;

  explicit Map(Winner winner = greater_of<T>) : Shared(table, rules_with(std::move(winner))) {}

  [[nodiscard]] bool allocate(uint32_t capacity) { return table.allocate(capacity) && Shared::allocate(); }
  uint32_t size() const { return table.size(); }
  size_t memory() const { return table.memory() + Shared::memory(); }

  // Null if there is none. It lasts until the next change.
  const T* find(const Key& key) {
    auto entry = table.look_up(key);
    return entry ? &entry->value : nullptr;
  }
  // False if the map is full.
  bool set(const Key& key, const T& value, Millis lifetime = kUntilErased) {
    auto entry = table.look_up(key);
    if (entry) table.update(entry, {key, value}, lifetime);
    return entry || table.insert({key, value}, lifetime);
  }
  void erase(const Key& key) {
    if (auto entry = table.look_up(key)) table.erase(entry);
  }

  // For handlers: calls visit(key, value).
  template <class Visit>
  void for_each(Visit visit) const {
    table.for_each([&](const Record& record) {
      if (table.peek(record.name) != nullptr) visit(record.name, record.value);
    });
  }
  // Calls watcher(key, why) for each entry that begins or ends here, whichever instance caused that.
  template <class Watcher>
  void watch(Watcher watcher) {
    table.watch([watcher](const Record& record, Turnover why) { watcher(record.name, why); });
  }

  void declare(const Convergent::Declare& declare) override {
    declare("", table);
    Shared::declare(declare);
  }

 private:
  static typename Shared::Rules rules_with(Winner winner) {
    auto join = [winner = std::move(winner)](const Record& one, const Record& other) {
      return Record{one.name, winner(one.value, other.value)};
    };
    return {.join = join, .touched = false, .latest = true};
  }
};

template <class Key>
class Set : public Map<Key, bool> {
 public:
  bool contains(const Key& key) { return this->find(key) != nullptr; }
  bool insert(const Key& key, Millis lifetime = kUntilErased) { return this->set(key, true, lifetime); }
};

template <class T>
class Register : public Map<uint8_t, T> {
  using Base = Map<uint8_t, T>;

 public:
  explicit Register(typename Base::Winner winner = greater_of<T>) : Base(std::move(winner)) {
    if (!this->allocate(1)) throw std::bad_alloc();
  }

  T get() {
    const T* value = this->find(0);
    return value != nullptr ? *value : T{};
  }
  void set(const T& value) { Base::set(0, value); }
};

}  // namespace flowkeel::geo
