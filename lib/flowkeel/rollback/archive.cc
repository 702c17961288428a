#include <flowkeel/rollback/archive.hh>

namespace flowkeel::rollback {

void Archive::stage(const Cut& cut) {
  Snapshot& snapshot = staged_.emplace(Snapshot{cut});
  for (size_t part = 0; part < kStateParts; part++) {
    snapshot.from[part] = cut.swept[part] ? sweep_from_[part] : spools_[part].begin();
    snapshot.to[part] = spools_[part].end();
  }
  snapshot.from[index(StreamId::kRecords)] = spool(StreamId::kRecords).end();
}

void Archive::store() {
  stored_ = std::exchange(staged_, std::nullopt);
  for (size_t i = 0; i < kSpools; i++) spools_[i].drop_before(stored_->from[i]);
}

void Archive::discard_staged() {
  staged_.reset();
  for (size_t part = 0; part < kStateParts; part++) spools_[part].drop_from(stored_ ? stored_->to[part] : 0);
}

}  // namespace flowkeel::rollback
