// State objects with a single slot.
#pragma once

#include <flowkeel/state/codec.hh>
#include <flowkeel/state/partition.hh>

namespace flowkeel {

template <class T>
class Value : public Object {
 public:
  explicit Value(T initial = {}) : initial_(initial), value_(initial) {}

  // For packets: they will wait for the last write.
  const T& get() const {
    partition().note_read(written_);
    return value_;
  }
  // For handlers: no packet waits.
  const T& peek() const { return value_; }

  void set(const T& value) {
    if (!partition().writable()) return;
    value_ = value;
    written_ = partition().note_write();
    changed_ = partition().logged();
  }

 protected:
  uint64_t schema() const override { return codec::schema<T>(hash_text("value")); }
  uint64_t hash(uint32_t from, uint32_t) const override { return from == 0 ? codec::hash(value_, 0) : 0; }
  void clear() override {
    value_ = initial_;
    changed_ = false;
  }
  size_t changes_size() const override { return changed_ ? codec::size<T>() : 0; }
  void write_changes(Writer& out) override {
    codec::write(out, value_);
    changed_ = false;
  }
  bool apply_changes(Reader& in) override {
    value_ = codec::read<T>(in);
    return in.ok();
  }
  bool copy(uint32_t&, size_t) override {
    changed_ = true;
    return true;
  }

 private:
  T initial_;
  T value_;
  uint32_t written_ = 0;
  bool changed_ = false;
};

class Counter : public Value<uint64_t> {
 public:
  void add(uint64_t amount = 1) { set(peek() + amount); }
};

}  // namespace flowkeel
