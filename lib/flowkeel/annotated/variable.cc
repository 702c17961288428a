#include <flowkeel/annotated/variable.hh>

namespace flowkeel::annotated {

Variable::Variable(std::string name, void* value, const Type& type, Clock& clock, bool audited)
    : audited_(audited), clock_(clock), name_(std::move(name)) {
  type.divide(*this, name_, value);
  first_ = parts_.front().part.get();
}

void Variable::declare(State& state) {
  for (NamedPart& named : parts_) state.declare(named.name, *named.part);
}

void Variable::start() {
  for (NamedPart& named : parts_) named.part->start();
  auditing_ = audited_;
}

void Variable::touch(Change change, const void* address, size_t size) {
  read();
  for (NamedPart& named : parts_) named.part->touch(change, address, size);
}

void Variable::write_all() {
  if (!tracked()) return;
  for (NamedPart& named : parts_) named.part->touch_all();
}

size_t Variable::audit(bool forget) {
  size_t unmarked = 0;
  for (NamedPart& named : parts_) unmarked += auditing_ ? named.part->audit(forget) : 0;
  return unmarked;
}

void Variable::marked() {
  clock_.note_change();
  stamp();
}

void Variable::marked_at_start() {
  clock_.note_change();
  unstamped_ = !partition().repeatable();
}

void Variable::logged() {
  cover(nullptr, 0);
  if (std::exchange(unstamped_, false)) stamp();
}

}  // namespace flowkeel::annotated
