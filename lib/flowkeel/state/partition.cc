#include <flowkeel/state/partition.hh>

#include <flowkeel/net/hash.hh>

namespace flowkeel {
namespace {

// In place of an object's number.
constexpr uint16_t kAuditSection = 0xffff;
constexpr uint16_t kBookmarkSection = 0xfffe;

}  // namespace

Object::Object() {
  static Partition undeclared;
  partition_ = &undeclared;
}

void Partition::add(std::string name, Object& object) {
  object.partition_ = this;
  members_.push_back({std::move(name), &object});
}

void Partition::set_mode(Mode mode) {
  if (writable() && mode == Mode::kDormant) {
    stepped_down_ = true;
    stepped_down_at_ = now_;
  }
  bool wakes = !writable() && mode != Mode::kDormant;
  mode_ = mode;
  if (repeatable_) return;
  if (!logged()) uncommitted_ = 0;
  if (wakes) resume();
}

// Every write then leaves a stamp, by which take_stray_writes() sees it.
void Partition::make_repeatable() {
  repeatable_ = true;
  uncommitted_ = 1;
}

bool Partition::take_stray_writes() {
  bool strayed = strayed_.load(std::memory_order_relaxed) && strayed_.exchange(false);
  if (!depended()) return strayed;
  end_transaction();
  return true;
}

void Partition::resume() {
  for (Member& member : members_) member.object->resume();
}

void Partition::expire() {
  if (!writable()) return;
  // No packet waits for an expiry.
  Stamp before = stamp_;
  for (Member& member : members_) member.object->expire();
  stamp_ = before;
}

void Partition::clear() {
  for (Member& member : members_) member.object->clear();
  stamp_ = 0;
  audit_ = {};
  stepped_down_ = false;
}

uint64_t Partition::schema() const {
  uint64_t hash = 0;
  for (const Member& member : members_)
    hash = hash_text(member.name, hash_key(member.object->schema(), hash));
  return hash;
}

uint64_t Partition::hash() const {
  uint64_t hash = 0;
  for (const Member& member : members_) hash = hash_key(member.object->hash(0, UINT32_MAX), hash);
  return hash;
}

size_t Partition::record_size() const {
  size_t size = kRecordHeader;
  for (const Member& member : members_) {
    if (size_t changes = member.object->changes_size()) size += sizeof(uint16_t) + changes;
  }
  return size;
}

size_t Partition::write_record(uint8_t* out) {
  Writer writer(out + kRecordHeader);
  for (size_t i = 0; i < members_.size(); i++) {
    if (members_[i].object->changes_size() == 0) continue;
    writer.put<uint16_t>(i);
    members_[i].object->write_changes(writer);
  }
  size_t size = writer.position() - out;
  write_header(out, size);
  return size;
}

size_t Partition::part_size(size_t bytes) const {
  size_t size = kRecordHeader;
  for (const Member& member : members_) {
    if (size_t part = member.object->part_size(bytes)) size += sizeof(uint16_t) + part;
  }
  return size;
}

size_t Partition::write_part(uint8_t* out, size_t bytes) {
  Writer writer(out + kRecordHeader);
  auto written = [&] { return static_cast<size_t>(writer.position() - out); };
  for (size_t i = 0; i < members_.size() && written() < kRecordHeader + bytes; i++) {
    if (members_[i].object->changes_size() == 0) continue;
    size_t left = kRecordHeader + bytes - written();
    writer.put<uint16_t>(i);
    members_[i].object->write_part(writer, left);
  }
  write_header(out, written());
  return written();
}

size_t Partition::bookmarks_size() const {
  return kRecordHeader + sizeof(uint16_t) + members_.size() * sizeof(uint64_t);
}

size_t Partition::write_bookmarks(uint8_t* out) const {
  Writer writer(out + kRecordHeader);
  writer.put(kBookmarkSection);
  for (const Member& member : members_) writer.put(member.object->bookmark());
  write_header(out, bookmarks_size());
  return bookmarks_size();
}

void Partition::write_header(uint8_t* record, size_t size) const {
  store<uint32_t>(record, size);
  store(record + sizeof(uint32_t), now_);
}

void Partition::start_audit(uint32_t id) {
  audit_ = {id, false, 0};
  next_piece_ = {id};
}

void Partition::hash_piece(const Piece& piece) {
  if (piece.object == 0 && piece.from == 0) audit_ = {piece.audit, false, 0};
  // A learner may have joined in the middle.
  if (piece.audit != audit_.id) return;
  if (piece.object < members_.size()) {
    audit_.hash = hash_key(members_[piece.object].object->hash(piece.from, piece.to), audit_.hash);
  }
  audit_.done = piece.to == UINT32_MAX && piece.object + size_t{1} >= members_.size();
}

void Partition::write_audit_record(uint8_t* out, uint32_t slots) {
  Piece piece = next_piece_;
  piece.to = piece.from + slots;
  if (members_.empty() || piece.to >= members_[piece.object].object->extent()) piece.to = UINT32_MAX;
  next_piece_ = piece.to == UINT32_MAX ? Piece{piece.audit, static_cast<uint16_t>(piece.object + 1)}
                                       : Piece{piece.audit, piece.object, piece.to};
  hash_piece(piece);
  write_header(out, kAuditRecord);
  Writer writer(out + kRecordHeader);
  writer.put(kAuditSection);
  writer.put(piece.audit);
  writer.put(piece.object);
  writer.put(piece.from);
  writer.put(piece.to);
}

bool Partition::apply_record(Bytes record) {
  Reader in(record);
  in.get<uint32_t>();
  now_ = in.get<Millis>();
  while (!in.empty()) {
    size_t i = in.get<uint16_t>();
    if (i == kAuditSection) {
      hash_piece({in.get<uint32_t>(), in.get<uint16_t>(), in.get<uint32_t>(), in.get<uint32_t>()});
    } else if (i == kBookmarkSection) {
      for (Member& member : members_) member.object->set_bookmark(in.get<uint64_t>());
    } else if (i >= members_.size() || !members_[i].object->apply_changes(in)) {
      return false;
    }
  }
  return in.ok();
}

bool Partition::copy(CopyCursor& cursor, size_t bytes) {
  while (cursor.object < members_.size() && members_[cursor.object].object->copy(cursor.slot, bytes)) {
    cursor = {cursor.object + 1, 0};
  }
  return cursor.object == members_.size();
}

}  // namespace flowkeel
