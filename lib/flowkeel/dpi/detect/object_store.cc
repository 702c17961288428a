#include <flowkeel/dpi/detect/object_store.hh>

namespace flowkeel::dpi {
namespace {

constexpr size_t kBytesPerObject = 192;

}  // namespace

ObjectStore::Objects::iterator ObjectStore::erase(Objects::iterator entry) {
  bytes_ -= entry->second.object.size() + kBytesPerObject;
  by_recency_.erase(entry->second.recency);
  return objects_.erase(entry);
}

void ObjectStore::set_limit(size_t bytes) {
  limit_ = bytes;
  while (bytes_ > limit_) erase(objects_.find(by_recency_.front()));
}

void ObjectStore::store(const Name& name, Bytes object, uint32_t seconds, Millis now) {
  if (auto old = objects_.find(name); old != objects_.end()) erase(old);
  if (object.size() + kBytesPerObject > limit_) return;
  const Millis lifetime = std::min<uint64_t>(seconds * uint64_t{1000}, kLongestTimeout);
  objects_[name] = {
      {object.begin(), object.end()}, now, lifetime, by_recency_.insert(by_recency_.end(), name)};
  bytes_ += object.size() + kBytesPerObject;
  set_limit(limit_);
}

Bytes ObjectStore::fetch(const Name& name, Millis now) {
  auto found = objects_.find(name);
  if (found != objects_.end() && now - found->second.since < found->second.lifetime) {
    by_recency_.splice(by_recency_.end(), by_recency_, found->second.recency);
    hits++;
    return found->second.object;
  }
  if (found != objects_.end()) erase(found);
  misses++;
  return {};
}

void ObjectStore::purge(Block resource) {
  auto entry = objects_.lower_bound({resource, 0});
  while (entry != objects_.end() && entry->first.first == resource) entry = erase(entry);
}

}  // namespace flowkeel::dpi
