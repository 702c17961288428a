#include <flowkeel/geo/log.hh>

namespace flowkeel::geo {

void Log::extend(Position at, Bytes bytes) {
  const Bytes fresh = bytes.subspan(std::min<Position>(end() - at, bytes.size()));
  bytes_.insert(bytes_.end(), fresh.begin(), fresh.end());
}

void Log::take_early() {
  for (; !early_.empty() && early_.begin()->first <= end(); early_.erase(early_.begin())) {
    extend(early_.begin()->first, early_.begin()->second);
    early_size_ -= early_.begin()->second.size();
  }
}

void Log::put(Position at, Bytes bytes) {
  if (at > end()) {
    std::vector<uint8_t>& kept = early_[at];
    if (kept.size() >= bytes.size()) return;
    early_size_ += bytes.size() - kept.size();
    return kept.assign(bytes.begin(), bytes.end());
  }
  extend(at, bytes);
  take_early();
}

void Log::prune(Position position) {
  if (position <= start_) return;
  skipped_ += std::min(position, end()) - start_;
  start_ = position;
  if (skipped_ > bytes_.size() / 2) bytes_.erase(bytes_.begin(), bytes_.begin() + std::exchange(skipped_, 0));
  take_early();
}

void Log::truncate(Position position) {
  early_.clear();
  early_size_ = 0;
  if (position >= start_ && position <= end()) return bytes_.resize(skipped_ + (position - start_));
  *this = {};
  start_ = position;
}

std::vector<Range> Log::gaps() const {
  std::vector<Range> found;
  Position reached = end();
  for (auto each = early_.begin(); each != early_.end() && found.size() < Status::kMostGaps; ++each) {
    if (each->first > reached) found.push_back({reached, each->first});
    reached = std::max(reached, each->first + each->second.size());
  }
  return found;
}

}  // namespace flowkeel::geo
