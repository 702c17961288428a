// One variable marked FLOWKEEL_STATE. Instrumented code tells it of each access, under the lock that guards
// it.
#pragma once

#include <flowkeel/annotated/clock.hh>
#include <flowkeel/annotated/part.hh>
#include <flowkeel/annotated/type.hh>
#include <flowkeel/state/declaration.hh>

#include <memory>

namespace flowkeel::annotated {

struct Overlap {
  size_t offset;  // from `base`
  size_t size;
};

inline Overlap overlap(const void* address, size_t size, const void* base, size_t extent) {
  auto start = reinterpret_cast<uintptr_t>(address);
  auto origin = reinterpret_cast<uintptr_t>(base);
  uintptr_t from = std::max(start, origin);
  uintptr_t to = std::min(start + size, origin + extent);
  return {from - origin, to > from ? to - from : 0};
}

class Variable {
 public:
  // `value` need not have been constructed yet. An audited variable marks its changes even when none are
  // logged.
  Variable(std::string name, void* value, const Type& type, Clock& clock, bool audited);
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;

  const std::string& name() const { return name_; }
  Partition& partition() const { return first_->partition(); }
  void declare(State& state);
  void start();

  void read() {
    if (partition().logged() && !partition().repeatable()) depend();
  }
  // An address outside the variable is ignored.
  void write(Change change, const void* address, size_t size) {
    if (!tracked()) return;
    if (change == Change::kWrite && covers(address, size)) return stamp();
    if (change >= Change::kReshape && address == table_) return read();
    touch(change, address, size);
  }
  void write_all();
  // As Part::audit().
  size_t audit(bool forget);

  // For types and parts.

  void add(std::string name, std::unique_ptr<Part> part) {
    parts_.push_back({std::move(name), std::move(part)});
  }
  const ArrayType& keep(std::unique_ptr<ArrayType> type) { return *types_.emplace_back(std::move(type)); }
  bool tracked() const { return partition().logged() || auditing_; }
  void marked();
  void marked_at_start();
  void logged();
  void cleared() {
    cover(nullptr, 0);
    unstamped_ = false;
  }
  // Until the next call, or the next record, a write within these bytes needs no mark.
  void cover(const void* first, size_t size) {
    covered_ = reinterpret_cast<uintptr_t>(first);
    covered_size_ = audited_ ? 0 : size;
  }
  // The table at this address tells of its own changes of shape.
  void watches(const void* table) { table_ = table; }

 private:
  struct NamedPart {
    std::string name;
    std::unique_ptr<Part> part;
  };

  bool covers(const void* address, size_t size) const {
    uintptr_t offset = reinterpret_cast<uintptr_t>(address) - covered_;
    return offset < covered_size_ && size <= covered_size_ - offset;
  }
  void touch(Change change, const void* address, size_t size);
  void depend() { unstamped_ ? stamp() : partition().note_read(written_); }
  void stamp() {
    if (!partition().repeatable()) {
      if (partition().logged()) written_ = partition().note_write();
    } else if (current_journal == nullptr) {
      partition().note_stray_write();
    }
  }

  Part* first_ = nullptr;
  uintptr_t covered_ = 0;
  size_t covered_size_ = 0;
  const void* table_ = nullptr;
  bool auditing_ = false;
  bool unstamped_ = false;  // the initial value has yet to be logged
  bool audited_;
  uint32_t written_ = 0;
  Clock& clock_;
  std::string name_;
  std::vector<std::unique_ptr<ArrayType>> types_;
  std::vector<NamedPart> parts_;
};

}  // namespace flowkeel::annotated
