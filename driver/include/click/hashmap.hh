// Click's older map, under its older names. New code wants HashTable.
#pragma once
#include <click/hashtable.hh>

template <typename Key, typename Value>
class HashMap : private HashTable<Key, Value> {
  using Table = HashTable<Key, Value>;

 public:
  using Table::begin, Table::end, Table::size, Table::empty, Table::clear, Table::Table;
  using typename Table::const_iterator, typename Table::iterator;

  Value* findp(const Key& key) const { return const_cast<Value*>(Table::get_pointer(key)); }
  const Value& find(const Key& key) const { return Table::get(key); }
  const Value& find(const Key& key, const Value& absent) const {
    const Value* value = findp(key);
    return value != nullptr ? *value : absent;
  }
  const Value& operator[](const Key& key) const { return find(key); }
  Value& find_force(const Key& key) { return Table::find_insert(key).value(); }
  Value& find_force(const Key& key, const Value& value) { return Table::find_insert(key, value).value(); }
  Value* findp_force(const Key& key) { return &find_force(key); }
  Value* findp_force(const Key& key, const Value& value) { return &find_force(key, value); }

  /// True if the key is new.
  bool insert(const Key& key, const Value& value) { return Table::set(key, value); }
  bool erase(const Key& key) { return Table::erase(key) != 0; }
  bool remove(const Key& key) { return erase(key); }
  void swap(HashMap& other) { Table::swap(other); }
};
