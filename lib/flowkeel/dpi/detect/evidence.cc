#include <flowkeel/dpi/detect/evidence.hh>
#include <flowkeel/dpi/tokens/cipher.hh>

namespace flowkeel::dpi {
namespace {

constexpr size_t kBytesPerHit = 16, kBytesPerPiece = 80;

}  // namespace

void Evidence::add_hit(Buffer buffer, uint32_t piece, int64_t offset) {
  Offsets& offsets = parts_[buffer].hits[piece];
  if (!offsets.empty() && offset <= offsets.back()) return;
  memory_ += kBytesPerHit + (offsets.empty() ? kBytesPerPiece : 0);
  offsets.push_back(offset);
}

void Evidence::unmask(Buffer buffer, Part& part, size_t newest) {
  const size_t old = part.copy.size() - newest;
  mask_copy(*key_, buffer, message_, part.copy_from + old,
            {reinterpret_cast<uint8_t*>(part.copy.data()) + old, newest});
}

void Evidence::extend(Buffer buffer, int64_t end, bool complete, Bytes copy) {
  Part& part = parts_[buffer];
  part.end = end;
  part.complete = complete;
  if (const int64_t first = end - std::ssize(copy); first != part.copy_from + std::ssize(part.copy)) {
    part.copy_from = first;
    part.copy.clear();
  }
  part.copy += text_of(copy);
  memory_ += copy.size();
  if (key_) unmask(buffer, part, copy.size());
}

void Evidence::begin_message() {
  std::erase_if(parts_, [](const auto& entry) { return entry.first != Buffer::kPayload; });
  message_++;
  recount();
}

void Evidence::begin_turn(int64_t offset) {
  if (offset <= turns_.back()) return;
  turns_.push_back(offset);
  memory_ += kBytesPerHit;
}

void Evidence::open(Block disclosure_key) {
  if (key_) return;
  key_ = aes_with(disclosure_key);
  for (auto& [buffer, part] : parts_) unmask(buffer, part, part.copy.size());
}

void Evidence::move_on(int64_t window) {
  for (auto& [buffer, part] : parts_) {
    if (!is_streamed(buffer)) continue;
    part.horizon = std::max(part.horizon, part.end - window);
    if (part.horizon < part.pruned + window / 2) continue;
    part.pruned = part.horizon;
    for (auto& [piece, offsets] : part.hits)
      offsets.erase(offsets.begin(), std::ranges::lower_bound(offsets, part.horizon));
    std::erase_if(part.hits, [](const auto& entry) { return entry.second.empty(); });
    const int64_t stale = std::clamp<int64_t>(part.horizon - part.copy_from, 0, std::ssize(part.copy));
    part.copy.erase(0, stale);
    part.copy_from += stale;
    if (buffer == Buffer::kPayload) {
      // The turn in which the horizon lies stays.
      auto later = std::ranges::upper_bound(turns_, part.horizon);
      turns_.erase(turns_.begin(), later == turns_.begin() ? later : later - 1);
    }
    recount();
  }
}

void Evidence::recount() {
  memory_ = turns_.size() * kBytesPerHit;
  for (const auto& [buffer, part] : parts_) {
    memory_ += part.copy.size();
    for (const auto& [piece, offsets] : part.hits) memory_ += kBytesPerPiece + offsets.size() * kBytesPerHit;
  }
}

const Evidence::Part* Evidence::part(Buffer buffer) const {
  auto found = parts_.find(buffer);
  return found == parts_.end() ? nullptr : &found->second;
}

}  // namespace flowkeel::dpi
