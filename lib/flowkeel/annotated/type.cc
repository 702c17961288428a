#include <flowkeel/annotated/type.hh>

#include <flowkeel/annotated/sequence_part.hh>
#include <flowkeel/net/hash.hh>

namespace flowkeel::annotated {
namespace {

// The largest value that is logged whole.
constexpr size_t kWholeValue = 128;
// A longer array of containers has a slot for each container, and not a part.
constexpr size_t kMostDividedItems = 64;

}  // namespace

Type::Type(std::string_view name, size_t stride, size_t fixed_size)
    : fixed_size_(fixed_size), schema_(hash_text(name, fixed_size)), stride_(stride) {}

void Type::add_to_schema(std::string_view name, uint64_t number) {
  schema_ = hash_text(name, hash_key(number, schema_));
}

std::vector<uint8_t> Type::bytes(const void* value) const {
  std::vector<uint8_t> result(size(value));
  Writer out(result.data());
  save(value, out);
  return result;
}

void Type::divide(Variable& variable, const std::string& name, void* value) const {
  variable.keep(std::make_unique<ArrayType>(*this, 1)).SequenceType::divide(variable, name, value);
}

void RawType::save(const void* value, Writer& out) const {
  out.put_bytes({static_cast<const uint8_t*>(value), stride()});
}

void RawType::load(void* value, Reader& in) const {
  std::memset(value, 0, stride());
  Writer(static_cast<uint8_t*>(value)).put_bytes(in.take(stride()));
}

RecordType::RecordType(size_t stride, std::initializer_list<Field> fields)
    : Type("record", stride, 0), fields_(fields) {
  bool fixed = true;
  verbatim_ = true;
  for (const Field& field : fields_) {
    add_to_schema(field.name, field.type->schema());
    verbatim_ = verbatim_ && field.type->verbatim() && field.offset == fixed_size_;
    fixed = fixed && field.type->fixed_size() != 0;
    fixed_size_ += field.type->fixed_size();
  }
  if (!fixed) fixed_size_ = 0;
  verbatim_ = verbatim_ && fixed_size_ == stride;
}

size_t RecordType::measure(const void* value) const {
  size_t size = 0;
  for (const Field& field : fields_) size += field.type->size(static_cast<const char*>(value) + field.offset);
  return size;
}

void RecordType::save(const void* value, Writer& out) const {
  if (verbatim()) return out.put_bytes({static_cast<const uint8_t*>(value), stride()});
  for (const Field& field : fields_) field.type->save(static_cast<const char*>(value) + field.offset, out);
}

void RecordType::load(void* value, Reader& in) const {
  for (const Field& field : fields_) field.type->load(static_cast<char*>(value) + field.offset, in);
}

bool RecordType::divisible() const {
  return std::ranges::any_of(fields_, [](const Field& field) { return field.type->divisible(); });
}

void RecordType::divide(Variable& variable, const std::string& name, void* value) const {
  if (!divisible()) return Type::divide(variable, name, value);
  for (const Field& field : fields_)
    field.type->divide(variable, name + "." + field.name, static_cast<char*>(value) + field.offset);
}

SequenceType::SequenceType(std::string_view name, size_t stride, const Type& item)
    : Type(name, stride, 0), item_(item) {
  add_to_schema("of", item.schema());
}

size_t SequenceType::size_of(Items items) const {
  size_t size = items.count * item_.fixed_size();
  for (size_t i = 0; item_.fixed_size() == 0 && i < items.count; i++)
    size += item_.size(items.first + i * item_.stride());
  return size;
}

void SequenceType::save_items(Items items, Writer& out) const {
  if (item_.verbatim()) return out.put_bytes({items.first, items.count * item_.stride()});
  for (size_t i = 0; i < items.count; i++) item_.save(items.first + i * item_.stride(), out);
}

void SequenceType::load_items(Items items, Reader& in) const {
  for (size_t i = 0; i < items.count; i++) item_.load(items.first + i * item_.stride(), in);
}

bool SequenceType::load_count(void* value, Reader& in) const {
  if (!resizable()) return true;
  size_t count = in.get<uint32_t>();
  if (count > kMostItems) {
    in.take(SIZE_MAX);  // fails the reader
    return false;
  }
  resize(value, count);
  return true;
}

size_t SequenceType::measure(const void* value) const {
  return (resizable() ? sizeof(uint32_t) : 0) + size_of(items(value));
}

void SequenceType::save(const void* value, Writer& out) const {
  if (resizable()) out.put<uint32_t>(items(value).count);
  save_items(items(value), out);
}

void SequenceType::load(void* value, Reader& in) const {
  if (load_count(value, in)) load_items(items(value), in);
}

void SequenceType::divide(Variable& variable, const std::string& name, void* value) const {
  variable.add(name, std::make_unique<SequencePart>(variable, *this, value));
}

ArrayType::ArrayType(const Type& item, size_t count)
    : SequenceType("array", item.stride() * count, item), count_(count) {
  add_to_schema("count", count);
  fixed_size_ = item.fixed_size() * count;
  verbatim_ = item.verbatim();
}

bool ArrayType::divisible() const { return fixed_size_ > kWholeValue || item().divisible(); }

void ArrayType::divide(Variable& variable, const std::string& name, void* value) const {
  // Rows lie side by side, so a matrix is one long row.
  if (const auto* row = dynamic_cast<const ArrayType*>(&item())) {
    return variable.keep(std::make_unique<ArrayType>(row->item(), count_ * row->count_))
        .divide(variable, name, value);
  }
  if (!item().divisible() || count_ > kMostDividedItems) return SequenceType::divide(variable, name, value);
  for (size_t i = 0; i < count_; i++)
    item().divide(variable, name + "[" + std::to_string(i) + "]", items(value).first + i * item().stride());
}

}  // namespace flowkeel::annotated
