#include <flowkeel/state/partition.hh>

#include <flowkeel/net/hash.hh>

namespace flowkeel {
namespace {

// In place of an object's number.
constexpr uint16_t kAuditSection = 0xffff;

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
  mode_ = mode;
  if (!logged()) uncommitted_ = 0;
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
