#include <flowkeel/annotated/sequence_part.hh>

namespace flowkeel::annotated {
namespace {

constexpr size_t kChunkBytes = 64;

}  // namespace

SequencePart::SequencePart(Variable& variable, const SequenceType& type, void* value)
    : Part(variable, value), type_(type) {
  size_t item = type.item().fixed_size();
  per_slot_ = item != 0 ? std::max<size_t>(kChunkBytes / item, 1) : 1;
  bound_ = item != 0 ? sizeof(uint32_t) + item * per_slot_ : 0;
}

SequenceType::Items SequencePart::chunk(uint32_t slot) const {
  auto [first, count] = type_.items(value_);
  size_t start = std::min(slot * per_slot_, count);
  return {first + start * type_.item().stride(), std::min(per_slot_, count - start)};
}

void SequencePart::may_change_from(size_t item) {
  kept_ = std::min(kept_, item);
  mark_header();
}

void SequencePart::touch(Change change, const void* address, size_t size) {
  auto [first, count] = type_.items(value_);
  if (type_.resizable() && overlap(address, size, value_, type_.stride()).size != 0) {
    if (change != Change::kReach) may_change_from(change == Change::kReshape ? count : 0);
    return;
  }
  size_t stride = type_.item().stride();
  Overlap part = overlap(address, size, first, count * stride);
  if (part.size == 0) return;
  if (change == Change::kSpread && type_.resizable()) return touch_all();
  size_t span = stride * per_slot_;
  size_t slot = part.offset / span;
  if (bound_ != 0) variable().cover(first + slot * span, std::min(span, count * stride - slot * span));
  for (; slot * span < part.offset + part.size; slot++) mark(slot);
}

void SequencePart::touch_all() { type_.resizable() ? may_change_from(0) : Part::touch_all(); }

void SequencePart::settle() {
  size_t kept = std::exchange(kept_, kUnchanged);
  if (kept == kUnchanged) return;
  // The last chunk is written with as many items as the header says, so a shorter one is a change too.
  size_t first = std::min(kept, type_.items(value_).count) / per_slot_;
  for (size_t slot = first, end = slots(); slot < end; slot++) mark_late(slot);
}

void SequencePart::write_header(Writer& out) {
  if (type_.resizable()) out.put<uint32_t>(type_.items(value_).count);
}

size_t SequencePart::slot_size(uint32_t slot) const {
  SequenceType::Items items = chunk(slot);
  return items.count != 0 ? sizeof slot + type_.size_of(items) : 0;
}

void SequencePart::write_slot(uint32_t slot, Writer& out) const {
  out.put(slot);
  type_.save_items(chunk(slot), out);
}

bool SequencePart::read_slot(Reader& in) {
  SequenceType::Items items = chunk(in.get<uint32_t>());
  type_.load_items(items, in);
  return items.count != 0;
}

// Other slots are all logged at the start, so only these need be blanked.
void SequencePart::blank() {
  if (type_.resizable() || bound_ == 0) return;
  Reader zeros({});
  type_.load_items(type_.items(value_), zeros);
}

bool SequencePart::is_blank(uint32_t slot) const {
  if (type_.resizable() || bound_ == 0) return false;
  thread_local std::vector<uint8_t> bytes;
  bytes.resize(type_.size_of(chunk(slot)));
  Writer out(bytes.data());
  type_.save_items(chunk(slot), out);
  return std::ranges::all_of(bytes, [](uint8_t byte) { return byte == 0; });
}

uint64_t SequencePart::hash(uint32_t from, uint32_t to) const {
  uint64_t sum = 0;
  for (uint32_t slot = from, end = std::min(to, slots()); slot < end; slot++) sum += hash_slot(slot);
  return sum;
}

}  // namespace flowkeel::annotated
