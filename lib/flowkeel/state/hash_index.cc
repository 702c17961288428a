#include <flowkeel/state/hash_index.hh>

#include <cstring>

namespace flowkeel {

bool HashIndex::allocate(size_t entries) {
  // At most half full, where about one bucket in fifty overflows.
  size_t count = entries / (kWays / 2) + 1;
  if (!pages_.allocate(count * sizeof(Bucket))) return false;
  buckets_ = static_cast<Bucket*>(pages_.data());
  count_ = count;
  return true;
}

void HashIndex::insert(uint64_t hash, uint32_t entry) {
  for (uint32_t at = home(hash);; at = after(at)) {
    Bucket& bucket = buckets_[at];
    if (unsigned free = bucket.match(0)) {
      bucket.tags[std::countr_zero(free)] = tag(hash);
      bucket.entries[std::countr_zero(free)] = entry;
      return;
    }
    bucket.passed++;
  }
}

void HashIndex::erase(uint64_t hash, uint32_t entry) {
  for (uint32_t at = home(hash);; at = after(at)) {
    Bucket& bucket = buckets_[at];
    for (unsigned matches = bucket.match(tag(hash)); matches != 0; matches &= matches - 1) {
      if (bucket.entries[std::countr_zero(matches)] != entry) continue;
      bucket.tags[std::countr_zero(matches)] = 0;
      return;
    }
    bucket.passed--;
  }
}

void HashIndex::clear() { std::memset(buckets_, 0, count_ * sizeof(Bucket)); }

}  // namespace flowkeel
