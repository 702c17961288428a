// An array or a Vector, whose slots are chunks of items. A scalar is an array of one.
#pragma once

#include <flowkeel/annotated/variable.hh>

namespace flowkeel::annotated {

class SequencePart final : public Part {
 public:
  SequencePart(Variable& variable, const SequenceType& type, void* value);

  void touch(Change change, const void* address, size_t size) override;
  void touch_all() override;

 private:
  static constexpr size_t kUnchanged = SIZE_MAX;

  SequenceType::Items chunk(uint32_t slot) const;
  void may_change_from(size_t item);

  uint32_t slots() const override { return (type_.items(value_).count + per_slot_ - 1) / per_slot_; }
  void settle() override;
  size_t header_size() const override { return type_.resizable() ? sizeof(uint32_t) : 0; }
  void write_header(Writer& out) override;
  bool read_header(Reader& in) override { return type_.load_count(value_, in); }
  size_t slot_size(uint32_t slot) const override;
  size_t slot_bound() const override { return bound_; }
  void write_slot(uint32_t slot, Writer& out) const override;
  bool read_slot(Reader& in) override;
  void blank() override;
  bool is_blank(uint32_t slot) const override;

  uint64_t schema() const override { return type_.schema(); }
  uint32_t extent() const override { return slots(); }
  uint64_t hash(uint32_t from, uint32_t to) const override;

  const SequenceType& type_;
  size_t per_slot_;
  size_t bound_;
  // The least that a Vector has held since it was reshaped. Any item from there on may be new.
  size_t kept_ = kUnchanged;
};

}  // namespace flowkeel::annotated
