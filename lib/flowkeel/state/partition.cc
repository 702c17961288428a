#include <flowkeel/state/partition.hh>

#include <flowkeel/net/hash.hh>

namespace flowkeel {

Object::Object() {
  static Partition undeclared;
  partition_ = &undeclared;
}

void Partition::add(std::string name, Object& object) {
  object.partition_ = this;
  members_.push_back({std::move(name), &object});
}

void Partition::set_mode(Mode mode) {
  mode_ = mode;
  if (!logged()) uncommitted_ = 0;
}

void Partition::expire() {
  if (!writable()) return;
  // No packet waits for an expiry.
  Stamp before = take_stamp();
  for (Member& member : members_) member.object->expire();
  stamp_ = before;
}

void Partition::clear() {
  for (Member& member : members_) member.object->clear();
  stamp_ = 0;
}

uint64_t Partition::schema() const {
  uint64_t hash = 0;
  for (const Member& member : members_) hash = hash_text(member.name, hash_key(member.object->schema(), hash));
  return hash;
}

uint64_t Partition::hash() const {
  uint64_t hash = 0;
  for (const Member& member : members_) hash = hash_key(member.object->hash(), hash);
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
  store<uint32_t>(out, size);
  store(out + sizeof(uint32_t), now_);
  return size;
}

bool Partition::apply_record(Bytes record) {
  Reader in(record);
  in.get<uint32_t>();
  now_ = in.get<Millis>();
  while (!in.empty()) {
    size_t i = in.get<uint16_t>();
    if (i >= members_.size() || !members_[i].object->apply_changes(in)) return false;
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
