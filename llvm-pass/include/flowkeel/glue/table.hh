// A HashTable as state. It is logged by key: the keys that were erased, then the entries that changed.
#pragma once

#include <click/config.h>

#include <click/hashtable.hh>

#include <flowkeel/annotated/variable.hh>
#include <flowkeel/net/hash.hh>

namespace flowkeel::glue {

using driver::HashChains;

class AnyTableType : public annotated::Type {
 public:
  using Link = HashChains::Link;

  virtual HashChains& chains(const void* table) const = 0;
  virtual const void* key_of(const Link* link) const = 0;
  virtual void load_entry(void* table, Reader& in) const = 0;
  virtual void erase_key(void* table, Reader& in) const = 0;
  virtual void clear(void* table) const = 0;

  const Type& key() const { return key_; }
  const Type& value() const { return value_; }
  size_t entry_size(const Link* link) const { return key_.size(key_of(link)) + value_.size(value_of(link)); }
  void save_entry(const Link* link, Writer& out) const {
    key_.save(key_of(link), out);
    value_.save(value_of(link), out);
  }

  // Inside another container a table is logged whole, and in order.
  void save(const void* table, Writer& out) const override {
    const HashChains& all = chains(table);
    out.put<uint32_t>(all.size());
    for (const Link* link = all.first(); link != nullptr; link = all.after(link)) save_entry(link, out);
  }
  void load(void* table, Reader& in) const override {
    clear(table);
    for (uint32_t count = in.get<uint32_t>(); count > 0 && in.ok(); count--) load_entry(table, in);
  }
  inline void divide(annotated::Variable& variable, const std::string& name, void* table) const override;
  bool divisible() const override { return true; }

 protected:
  AnyTableType(size_t stride, const Type& key, const Type& value)
      : Type("HashTable", stride, 0), key_(key), value_(value) {
    add_to_schema("key", key.schema());
    add_to_schema("value", value.schema());
  }
  virtual const void* value_of(const Link* link) const = 0;

 private:
  size_t measure(const void* table) const override {
    const HashChains& all = chains(table);
    size_t size = sizeof(uint32_t);
    for (const Link* link = all.first(); link != nullptr; link = all.after(link)) size += entry_size(link);
    return size;
  }

  const Type& key_;
  const Type& value_;
};

template <class Table>
class TableType final : public AnyTableType {
 public:
  TableType(const Type& key, const Type& value) : AnyTableType(sizeof(Table), key, value) {}

 private:
  using Node = driver::HashNode<typename Table::value_type>;

  static Table& of(const void* table) { return *static_cast<Table*>(const_cast<void*>(table)); }
  auto load_key(Reader& in) const {
    typename Table::key_type loaded{};
    key().load(&loaded, in);
    return loaded;
  }

  HashChains& chains(const void* table) const override { return of(table).chains(); }
  const void* key_of(const Link* link) const override { return &static_cast<const Node*>(link)->entry.first; }
  const void* value_of(const Link* link) const override {
    return &static_cast<const Node*>(link)->entry.second;
  }
  void load_entry(void* table, Reader& in) const override { value().load(&of(table)[load_key(in)], in); }
  void erase_key(void* table, Reader& in) const override { of(table).erase(load_key(in)); }
  void clear(void* table) const override { of(table).clear(); }
};

class TablePart final : public annotated::Part, HashChains::Watcher {
 public:
  TablePart(annotated::Variable& variable, const AnyTableType& type, void* table)
      : Part(variable, table), type_(type), chains_(type.chains(table)) {
    size_t key = type.key().fixed_size();
    size_t value = type.value().fixed_size();
    if (key != 0 && value != 0) bound_ = key + value;
  }

  void start() override {
    Part::start();
    watch(chains_);
    variable().watches(value_);
    order_all_ties();
  }
  // The table itself tells of what is added and erased.
  void touch(annotated::Change change, const void* address, size_t size) override {
    if (annotated::overlap(address, size, value_, type_.stride()).size != 0) {
      if (change == annotated::Change::kWrite) touch_all();
    } else if (uint32_t slot = chains_.slot_holding(address); slot < chains_.slots()) {
      mark(slot);
      if (bound_ != 0) variable().cover(chains_.at(slot), chains_.node_size());
    }
  }

 private:
  using Link = HashChains::Link;

  bool tracked() const { return !applying() && variable().tracked(); }

  // A copy gets entries in any order, so those with one hash are kept in the order of their keys' bytes.
  void order_ties(Link* link) {
    const Link* first = chains_.seek(link->hash);
    if (first->next == nullptr || first->next->hash != link->hash) return;
    auto bytes = [&](const Link* one) { return type_.key().bytes(type_.key_of(one)); };
    chains_.unlink(link);
    chains_.link(link, [&, own = bytes(link)](const Link* other) { return bytes(other) < own; });
  }
  void order_all_ties() {
    std::vector<Link*> tied;
    for (Link* link = chains_.first(); link != nullptr; link = chains_.after(link)) {
      if (link->next != nullptr && link->next->hash == link->hash) tied.push_back(link->next);
    }
    for (Link* link : tied) chains_.unlink(link);
    for (Link* link : tied) {
      chains_.link(link);
      order_ties(link);
    }
  }

  void changed(Link* link) override {
    order_ties(link);
    if (tracked()) mark(chains_.slot_holding(link));
  }
  void erasing(const Link* link) override {
    if (!tracked()) return;
    mark(chains_.slot_holding(link));
    if (!partition().logged()) return;
    size_t size = type_.key().size(type_.key_of(link));
    erased_.resize(erased_.size() + size);
    Writer out(erased_.data() + erased_.size() - size);
    type_.key().save(type_.key_of(link), out);
    erasures_++;
  }
  void replaced() override {
    order_all_ties();
    if (!tracked()) return;
    emptied_ = true;
    erased_.clear();
    erasures_ = 0;
    touch_all();
  }

  uint32_t slots() const override { return chains_.slots(); }
  size_t header_size() const override { return 1 + sizeof erasures_ + erased_.size(); }
  void write_header(Writer& out) override {
    out.put<uint8_t>(std::exchange(emptied_, false));
    out.put(std::exchange(erasures_, 0));
    out.put_bytes(erased_);
    erased_.clear();
  }
  bool read_header(Reader& in) override {
    if (in.get<uint8_t>() != 0) blank();
    for (uint32_t count = in.get<uint32_t>(); count > 0 && in.ok(); count--) type_.erase_key(value_, in);
    return in.ok();
  }
  size_t slot_size(uint32_t slot) const override {
    const Link* link = chains_.at(slot);
    return link != nullptr ? type_.entry_size(link) : 0;
  }
  size_t slot_bound() const override { return bound_; }
  void write_slot(uint32_t slot, Writer& out) const override { type_.save_entry(chains_.at(slot), out); }
  bool read_slot(Reader& in) override { return type_.load_entry(value_, in), true; }
  void blank() override { type_.clear(value_); }

  uint64_t schema() const override { return type_.schema(); }
  // Copies keep an entry in different slots, so an audit divides the table by hash.
  uint32_t extent() const override { return std::bit_ceil(chains_.size() + 2); }
  uint64_t hash(uint32_t from, uint32_t to) const override {
    if (from >= extent()) return 0;
    int shift = 64 - std::countr_zero(extent());
    uint64_t sum = 0;
    for (const Link* link = chains_.first(uint64_t{from} << shift);
         link != nullptr && link->hash >> shift < to; link = chains_.after(link)) {
      sum += hash_slot(chains_.slot_holding(link));
    }
    return sum;
  }

  const AnyTableType& type_;
  HashChains& chains_;
  size_t bound_ = 0;
  bool emptied_ = false;
  uint32_t erasures_ = 0;
  std::vector<uint8_t> erased_;
};

inline void AnyTableType::divide(annotated::Variable& variable, const std::string& name, void* table) const {
  variable.add(name, std::make_unique<TablePart>(variable, *this, table));
}

}  // namespace flowkeel::glue
