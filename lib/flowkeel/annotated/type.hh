// The types of annotated state, as flowkeel-c++ describes them. A value is logged field by field,
// little-endian, so neither its bytes nor its schema depend on how a host lays it out.
#pragma once

#include <flowkeel/net/bytes.hh>

#include <string>
#include <vector>

namespace flowkeel::annotated {

class Variable;

class Type {
 public:
  Type(const Type&) = delete;
  Type& operator=(const Type&) = delete;
  virtual ~Type() = default;

  uint64_t schema() const { return schema_; }
  size_t stride() const { return stride_; }
  // Of every value's bytes. Zero if they differ.
  size_t fixed_size() const { return fixed_size_; }
  // Whether a value's bytes are just its memory.
  bool verbatim() const { return verbatim_; }
  size_t size(const void* value) const { return fixed_size_ != 0 ? fixed_size_ : measure(value); }

  virtual void save(const void* value, Writer& out) const = 0;
  virtual void load(void* value, Reader& in) const = 0;
  std::vector<uint8_t> bytes(const void* value) const;

  // Adds to `variable` the parts that log `value`. By default there is one, with one slot.
  virtual void divide(Variable& variable, const std::string& name, void* value) const;
  // Whether it is too big to log whole at every change.
  virtual bool divisible() const { return false; }

 protected:
  Type(std::string_view name, size_t stride, size_t fixed_size);
  void add_to_schema(std::string_view name, uint64_t number);
  virtual size_t measure(const void*) const { return 0; }

  size_t fixed_size_;
  bool verbatim_ = false;

 private:
  uint64_t schema_;
  size_t stride_;
};

// A number, or anything else whose memory is the same on every host.
class RawType final : public Type {
 public:
  RawType(std::string_view name, size_t size) : Type(name, size, size) { verbatim_ = true; }

  void save(const void* value, Writer& out) const override;
  void load(void* value, Reader& in) const override;
};

class RecordType final : public Type {
 public:
  struct Field {
    const char* name;
    size_t offset;
    const Type* type;
  };

  RecordType(size_t stride, std::initializer_list<Field> fields);

  void save(const void* value, Writer& out) const override;
  void load(void* value, Reader& in) const override;
  void divide(Variable& variable, const std::string& name, void* value) const override;
  bool divisible() const override;

 private:
  size_t measure(const void* value) const override;

  std::vector<Field> fields_;
};

// Items that lie side by side.
class SequenceType : public Type {
 public:
  struct Items {
    uint8_t* first;
    size_t count;
  };
  // The most that a Vector may hold.
  static constexpr size_t kMostItems = size_t{1} << 27;

  const Type& item() const { return item_; }
  virtual Items items(const void* value) const = 0;
  virtual bool resizable() const { return true; }
  virtual void resize(void* /*value*/, size_t /*count*/) const {}
  // Reads a count, and resizes. False if there can be no such count.
  bool load_count(void* value, Reader& in) const;

  size_t size_of(Items items) const;
  void save_items(Items items, Writer& out) const;
  void load_items(Items items, Reader& in) const;

  void save(const void* value, Writer& out) const override;
  void load(void* value, Reader& in) const override;
  void divide(Variable& variable, const std::string& name, void* value) const override;
  bool divisible() const override { return true; }

 protected:
  SequenceType(std::string_view name, size_t stride, const Type& item);

 private:
  size_t measure(const void* value) const override;

  const Type& item_;
};

class ArrayType final : public SequenceType {
 public:
  ArrayType(const Type& item, size_t count);

  Items items(const void* value) const override {
    return {static_cast<uint8_t*>(const_cast<void*>(value)), count_};
  }
  bool resizable() const override { return false; }
  void divide(Variable& variable, const std::string& name, void* value) const override;
  bool divisible() const override;

 private:
  size_t count_;
};

}  // namespace flowkeel::annotated
