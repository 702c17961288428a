// The part of HashTable that does not depend on its types: the chains, and the memory of the entries.
//
// Buckets are chosen by the top bits of a hash and chains are sorted, so a walk meets entries in the order of
// their hashes, whatever the table has held before. A replay on a restored copy relies on that. Entries with
// one hash stay in the order of their arrival.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>
#include <vector>

namespace flowkeel::driver {

class HashChains {
 public:
  struct Link {
    Link* next;
    uint64_t hash;  // odd, or zero while the memory is free
  };

  /// Hears of every change that the table itself makes.
  class Watcher {
   public:
    void watch(HashChains& chains) {
      if (chains.watcher != nullptr) chains.watcher->_watched = nullptr;
      chains.watcher = this;
      _watched = &chains;
    }

    virtual void changed(Link* link) = 0;
    virtual void erasing(const Link* link) = 0;
    /// All the entries have gone, and others may have taken their place.
    virtual void replaced() = 0;

   protected:
    ~Watcher() {
      if (_watched != nullptr) _watched->watcher = nullptr;
    }

   private:
    friend class HashChains;
    HashChains* _watched = nullptr;
  };

  static constexpr uint32_t kNoSlot = UINT32_MAX;

  static uint64_t spread(uint64_t code) {
    code = (code ^ code >> 32) * 0x9E3779B97F4A7C15;
    return (code ^ code >> 29) * 0xBF58476D1CE4E5B9 | 1;
  }

  HashChains(size_t node_size, size_t alignment) : _node_size(node_size), _alignment(alignment) {}
  HashChains(const HashChains&) = delete;
  ~HashChains() {
    if (watcher != nullptr) watcher->_watched = nullptr;
    for (char* slab : _slabs) ::operator delete(slab, std::align_val_t(_alignment));
  }

  size_t size() const { return _size; }
  size_t bucket_count() const { return _buckets.size(); }
  Link* bucket(size_t index) const { return _buckets[index]; }

  /// The first link in the bucket of `hash` whose own is no smaller.
  Link* seek(uint64_t hash) const {
    Link* link = _size != 0 ? _buckets[hash >> _shift] : nullptr;
    while (link != nullptr && link->hash < hash) link = link->next;
    return link;
  }
  /// The same in the whole table.
  Link* first(uint64_t hash = 0) const {
    Link* link = seek(hash);
    return link != nullptr || _size == 0 ? link : first_after_bucket(hash);
  }
  Link* after(const Link* link) const {
    return link->next != nullptr ? link->next : first_after_bucket(link->hash);
  }

  void* allocate() {
    if (_free != nullptr) return std::exchange(_free, _free->next);
    if (_slots == slab_start(_slabs.size())) {
      size_t bytes = (kFirstSlab << _slabs.size()) * _node_size;
      _slabs.push_back(static_cast<char*>(::operator new(bytes, std::align_val_t(_alignment))));
    }
    return memory_of(_slots++);
  }
  void deallocate(void* memory) { _free = new (memory) Link{_free, 0}; }

  void link(Link* link) {
    this->link(link, [](const Link*) { return true; });
  }
  /// Among those with its hash, it goes ahead of the first that it does not follow.
  template <typename Follows>
  void link(Link* link, Follows follows) {
    if (_size++ == _buckets.size()) reserve(_size);
    Link** place = &_buckets[link->hash >> _shift];
    while (*place != nullptr && (*place)->hash < link->hash) place = &(*place)->next;
    while (*place != nullptr && (*place)->hash == link->hash && follows(*place)) place = &(*place)->next;
    link->next = std::exchange(*place, link);
  }
  void unlink(const Link* link) {
    Link** place = &_buckets[link->hash >> _shift];
    while (*place != link) place = &(*place)->next;
    *place = link->next;
    _size--;
  }
  void reserve(size_t entries) {
    if (entries <= _buckets.size()) return;
    std::vector<Link*> old(std::bit_ceil(std::max(entries, kFirstSlab)));
    old.swap(_buckets);
    _shift = 64 - std::countr_zero(_buckets.size());
    Link* last = nullptr;
    for (Link* rest : old) {
      while (Link* link = rest) {
        rest = std::exchange(link->next, nullptr);
        Link*& head = _buckets[link->hash >> _shift];
        last = (head != nullptr ? last->next : head) = link;
      }
    }
  }
  /// Each keeps its watcher.
  void swap(HashChains& other) {
    _buckets.swap(other._buckets);
    _slabs.swap(other._slabs);
    std::swap(_free, other._free);
    std::swap(_size, other._size);
    std::swap(_slots, other._slots);
    std::swap(_shift, other._shift);
  }

  // An entry never moves, so the place where it lies has a number.
  uint32_t slots() const { return _slots; }
  size_t node_size() const { return _node_size; }
  /// Null if the slot is free.
  Link* at(uint32_t slot) const {
    auto* link = slot < _slots ? static_cast<Link*>(memory_of(slot)) : nullptr;
    return link != nullptr && link->hash != 0 ? link : nullptr;
  }
  uint32_t slot_holding(const void* address) const {
    for (size_t slab = _slabs.size(); slab-- > 0;) {
      size_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(_slabs[slab]);
      if (offset < (kFirstSlab << slab) * _node_size) return slab_start(slab) + offset / _node_size;
    }
    return kNoSlot;
  }

  Watcher* watcher = nullptr;

 private:
  static constexpr size_t kFirstSlab = 4;  // each is twice the last

  static size_t slab_start(size_t slab) { return (kFirstSlab << slab) - kFirstSlab; }
  void* memory_of(uint32_t slot) const {
    size_t slab = std::bit_width(slot / kFirstSlab + 1) - 1;
    return _slabs[slab] + (slot - slab_start(slab)) * _node_size;
  }
  Link* first_after_bucket(uint64_t hash) const {
    for (size_t index = (hash >> _shift) + 1; index < _buckets.size(); index++)
      if (_buckets[index] != nullptr) return _buckets[index];
    return nullptr;
  }

  std::vector<Link*> _buckets;
  std::vector<char*> _slabs;
  Link* _free = nullptr;
  size_t _size = 0;
  uint32_t _slots = 0;
  int _shift = 0;
  size_t _node_size;
  size_t _alignment;
};

}  // namespace flowkeel::driver
