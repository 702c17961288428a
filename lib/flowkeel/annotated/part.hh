// A stretch of an annotated variable that is logged slot by slot: a scalar, an array, a Vector or a
// HashTable.
#pragma once

#include <flowkeel/state/partition.hh>

#include <deque>
#include <optional>

namespace flowkeel::annotated {

class Variable;

// What instrumented code is about to do at an address.
enum class Change : uint8_t {
  kWrite,    // change anything there
  kSpread,   // change that item of a container, and any that a pointer can step to from it
  kReshape,  // add items to the container there, or take some away, and leave the others where they are
  kReach,    // take a pointer into the container there, and write through it
};

// configure() and initialize() may leave a different value on every node. So the first node to serve logs its
// own as a change from blank memory, and every other copy blanks its own when the first change arrives.
class Part : public Object {
 public:
  Part(Variable& variable, void* value) : value_(value), variable_(variable) {}

  // Marks the slots that the change concerns, if there are any.
  virtual void touch(Change change, const void* address, size_t size) = 0;
  virtual void touch_all();
  // The element has been initialized. Until then, a part leaves its memory alone.
  virtual void start() { started_ = true; }

  // The number of slots that differ from the last call with no mark to say so. Unless `forget`, the marks
  // last.
  size_t audit(bool forget);

 protected:
  void mark(uint32_t slot);
  void mark_header();
  // For settle(): the transaction that made the change has been stamped already.
  void mark_late(uint32_t slot);
  Variable& variable() const { return variable_; }
  bool applying() const { return applying_; }
  uint64_t hash_slot(uint32_t slot) const;

  virtual uint32_t slots() const = 0;
  // Makes marks of what touch() could only note, since it comes before the change.
  virtual void settle() {}
  virtual size_t header_size() const = 0;
  virtual void write_header(Writer& out) = 0;
  virtual bool read_header(Reader& in) = 0;
  // Zero if the slot is not in use.
  virtual size_t slot_size(uint32_t slot) const = 0;
  // An upper bound on that for every slot, or zero if there is none.
  virtual size_t slot_bound() const = 0;
  virtual void write_slot(uint32_t slot, Writer& out) const = 0;
  virtual bool read_slot(Reader& in) = 0;
  virtual void blank() = 0;
  virtual bool is_blank(uint32_t /*slot*/) const { return false; }

  void clear() override;
  size_t changes_size() const override;
  void write_changes(Writer& out) override { write_part(out, SIZE_MAX); }
  size_t part_size(size_t bytes) const override;
  void write_part(Writer& out, size_t bytes) override;
  bool apply_changes(Reader& in) override;
  bool copy(uint32_t& cursor, size_t bytes) override;
  void resume() override;
  uint64_t take_over(Object& old) override;

  void* value_;

 private:
  enum Flag : uint8_t { kQueued = 1, kUnmeasured = 2, kExcused = 4 };

  void queue(uint32_t slot);
  void measure();
  void keep_initial();
  void forget_changes();

  Variable& variable_;
  std::vector<uint8_t> flags_;
  std::deque<uint32_t> queue_;
  bool changed_ = false;

  // For slots that have no bound.
  std::vector<uint32_t> unmeasured_;
  size_t measured_ = 0;
  size_t largest_ = 0;

  bool started_ = false;
  bool applying_ = false;
  bool pristine_ = true;
  std::optional<std::vector<uint8_t>> initial_;
  std::optional<std::vector<uint64_t>> audited_;
};

}  // namespace flowkeel::annotated
