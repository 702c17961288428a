// HashTable<K, V> maps keys to values. HashTable<T> holds entries that have a key_type and a hashkey().
//
// A key needs == and hashcode(). References and iterators last until their entry is erased. flowkeel-c++
// gives elements this header on Click and FastClick too, so it uses only what all three hosts have.
#pragma once
#include <click/etheraddress.hh>
#include <click/hashcode.hh>
#include <click/pair.hh>
#include <click/string.hh>

#include "hashchains.hh"

namespace flowkeel::driver {

/// The hosts hash their strings and addresses differently, and a copy on another must have the same order.
template <typename Key>
uint64_t portable_hashcode(const Key& key) {
  auto of_bytes = [](const auto* bytes, int length) {
    uint64_t code = length;
    for (int i = 0; i < length; i += 8) {
      uint64_t word = 0;
      memcpy(&word, bytes + i, std::min(8, length - i));
      code = HashChains::spread(code) ^ word;
    }
    return code;
  };
  if constexpr (std::is_same_v<Key, String>) {
    return of_bytes(key.data(), key.length());
  } else if constexpr (std::is_same_v<Key, EtherAddress>) {
    return of_bytes(key.data(), 6);
  } else if constexpr (std::is_integral_v<Key> || std::is_enum_v<Key>) {
    return static_cast<uint64_t>(key);
  } else {
    return hashcode(key);
  }
}

template <typename First, typename Second>
uint64_t portable_hashcode(const Pair<First, Second>& key) {
  return HashChains::spread(portable_hashcode(key.first)) ^ portable_hashcode(key.second);
}

template <typename Entry>
struct HashNode : HashChains::Link {
  Entry entry;

  static Entry& entry_of(HashChains::Link* link) { return static_cast<HashNode*>(link)->entry; }
};

/// `Entry` is const for a const_iterator.
template <typename Entry>
class HashIterator {
  using Node = HashNode<std::remove_const_t<Entry>>;

 public:
  HashIterator() = default;
  HashIterator(const HashChains* chains, HashChains::Link* link) : _chains(chains), _link(link) {}
  operator HashIterator<const Entry>() const { return {_chains, _link}; }

  bool live() const { return _link != nullptr; }
  using Truth = bool (HashIterator::*)() const;
  operator Truth() const { return live() ? &HashIterator::live : nullptr; }

  Entry& operator*() const { return Node::entry_of(_link); }
  Entry* operator->() const { return &**this; }
  Entry* get() const { return live() ? &**this : nullptr; }
  decltype(auto) key() const { return key_of(**this); }
  auto& value() const { return (**this).second; }

  HashIterator& operator++() {
    _link = _chains->after(_link);
    return *this;
  }
  void operator++(int) { ++*this; }
  template <typename Other>
  bool operator==(const HashIterator<Other>& other) const {
    return _link == other.link();
  }

  HashChains::Link* link() const { return _link; }
  static decltype(auto) key_of(const Entry& entry) {
    if constexpr (requires { typename Entry::second_type; }) {
      return (entry.first);
    } else {
      return entry.hashkey();
    }
  }

 private:
  const HashChains* _chains = nullptr;
  HashChains::Link* _link = nullptr;
};

/// What maps and sets share.
template <typename Key, typename Entry>
class HashEntries {
 public:
  using key_type = Key;
  using key_const_reference = const Key&;
  using value_type = Entry;
  using size_type = size_t;
  using bucket_count_type = uint32_t;
  using iterator = HashIterator<Entry>;
  using const_iterator = HashIterator<const Entry>;

  HashEntries() = default;
  HashEntries(const HashEntries& other) {
    for (const Entry& entry : other) add(entry);
  }
  HashEntries(HashEntries&& other) noexcept { swap(other); }
  HashEntries& operator=(HashEntries other) {
    swap(other);
    return *this;
  }
  ~HashEntries() {
    for (uint32_t slot = 0; slot < _chains.slots(); slot++)
      if (Link* link = _chains.at(slot)) static_cast<Node*>(link)->~Node();
  }

  size_type size() const { return _chains.size(); }
  bool empty() const { return size() == 0; }
  bucket_count_type bucket_count() const { return _chains.bucket_count(); }
  size_type bucket_size(bucket_count_type bucket) const {
    size_type count = 0;
    for (const Link* link = _chains.bucket(bucket); link != nullptr; link = link->next) count++;
    return count;
  }
  void rehash(bucket_count_type buckets) { _chains.reserve(buckets); }

  iterator begin() { return {&_chains, _chains.first()}; }
  iterator end() { return {}; }
  const_iterator begin() const { return {&_chains, _chains.first()}; }
  const_iterator end() const { return {}; }

  size_type count(const Key& key) const { return look_up(key) != nullptr; }
  iterator find(const Key& key) { return {&_chains, look_up(key)}; }
  const_iterator find(const Key& key) const { return {&_chains, look_up(key)}; }
  iterator find_prefer(const Key& key) { return find(key); }

  /// Returns the next entry.
  iterator erase(const iterator& position) {
    Link* link = position.link();
    if (link == nullptr) return {};
    const iterator next(&_chains, _chains.after(link));
    remove(link);
    return next;
  }
  size_type erase(const Key& key) {
    Link* link = look_up(key);
    if (link != nullptr) remove(link);
    return link != nullptr;
  }
  void clear() {
    if (!empty()) *this = HashEntries();
  }
  void swap(HashEntries& other) {
    _chains.swap(other._chains);
    for (HashChains::Watcher* watcher : {_chains.watcher, other._chains.watcher})
      if (watcher != nullptr) watcher->replaced();
  }

  // Only in this driver.
  HashChains& chains() { return _chains; }

 protected:
  using Link = HashChains::Link;
  using Node = HashNode<Entry>;

  static uint64_t hash(const Key& key) { return HashChains::spread(portable_hashcode(key)); }
  Link* look_up(const Key& key) const {
    const uint64_t wanted = hash(key);
    for (Link* link = _chains.seek(wanted); link != nullptr && link->hash == wanted; link = link->next)
      if (iterator::key_of(Node::entry_of(link)) == key) return link;
    return nullptr;
  }
  iterator add(const Entry& entry) {
    Link* link = new (_chains.allocate()) Node{{nullptr, hash(iterator::key_of(entry))}, entry};
    _chains.link(link);
    return changed({&_chains, link});
  }
  iterator changed(iterator position) {
    if (_chains.watcher != nullptr) _chains.watcher->changed(position.link());
    return position;
  }

 private:
  void remove(Link* link) {
    if (_chains.watcher != nullptr) _chains.watcher->erasing(link);
    _chains.unlink(link);
    static_cast<Node*>(link)->~Node();
    _chains.deallocate(link);
  }

  HashChains _chains{sizeof(Node), alignof(Node)};
};

}  // namespace flowkeel::driver

template <typename Key, typename Value = void>
class HashTable : public flowkeel::driver::HashEntries<Key, Pair<const Key, Value>> {
  using Base = flowkeel::driver::HashEntries<Key, Pair<const Key, Value>>;

 public:
  using mapped_type = Value;
  using typename Base::iterator;

  HashTable() = default;
  /// `absent` is what get() returns for a missing key, and what operator[] inserts.
  explicit HashTable(const Value& absent, uint32_t buckets = 0) : _absent(absent) { this->rehash(buckets); }

  const Value& default_value() const { return _absent; }
  const Value& get(const Key& key) const {
    const Value* value = get_pointer(key);
    return value != nullptr ? *value : _absent;
  }
  Value* get_pointer(const Key& key) {
    const auto found = this->find(key);
    return found ? &found.value() : nullptr;
  }
  const Value* get_pointer(const Key& key) const {
    const auto found = this->find(key);
    return found ? &found.value() : nullptr;
  }
  Value& operator[](const Key& key) { return find_insert(key).value(); }
  const Value& operator[](const Key& key) const { return get(key); }

  iterator find_insert(const Key& key) { return find_insert(key, _absent); }
  iterator find_insert(const Key& key, const Value& value) {
    const iterator found = this->find(key);
    return found ? found : this->add({key, value});
  }
  /// True if the key is new.
  bool set(const Key& key, const Value& value) {
    const iterator found = this->find(key);
    if (!found) return this->add({key, value}), true;
    this->changed(found).value() = value;
    return false;
  }
  void swap(HashTable& other) {
    Base::swap(other);
    std::swap(_absent, other._absent);
  }

 private:
  Value _absent = Value();
};

template <typename Entry>
class HashTable<Entry, void> : public flowkeel::driver::HashEntries<typename Entry::key_type, Entry> {
  using Key = typename Entry::key_type;
  using Base = flowkeel::driver::HashEntries<Key, Entry>;

 public:
  using typename Base::iterator;

  HashTable() = default;
  explicit HashTable(uint32_t buckets) { this->rehash(buckets); }

  Entry& operator[](const Key& key) { return *find_insert(key); }
  iterator find_insert(const Key& key) {
    const iterator found = this->find(key);
    return found ? found : this->add(Entry(key));
  }
  iterator find_insert(const Entry& entry) {
    const iterator found = this->find(entry.hashkey());
    return found ? found : this->add(entry);
  }
  /// True if the key is new.
  bool set(const Entry& entry) {
    const iterator found = this->find(entry.hashkey());
    if (!found) return this->add(entry), true;
    *this->changed(found) = entry;
    return false;
  }
};
