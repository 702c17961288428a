#include <flowkeel/chain/log.hh>

namespace flowkeel::chain {

uint8_t* Log::reserve(size_t bytes) {
  if (first_ + size_ + bytes > capacity_) {
    // Keeping half of the buffer free makes moving the contents cost a constant amount for each byte.
    if (2 * (size_ + bytes) > capacity_) {
      capacity_ = std::max<size_t>(std::bit_ceil(2 * (size_ + bytes)), 1 << 16);
      auto larger = std::make_unique_for_overwrite<uint8_t[]>(capacity_);
      Writer(larger.get()).put_bytes(read(begin_, size_));
      buffer_ = std::move(larger);
    } else {
      std::memmove(buffer_.get(), buffer_.get() + first_, size_);
    }
    first_ = 0;
  }
  return buffer_.get() + first_ + size_;
}

void Log::append(Bytes bytes) {
  Writer(reserve(bytes.size())).put_bytes(bytes);
  extend(bytes.size());
}

void Log::drop_before(Position position) {
  if (position <= begin_) return;
  size_t dropped = position - begin_;
  size_ -= dropped;
  first_ = size_ == 0 ? 0 : first_ + dropped;
  begin_ = position;
}

void Log::restart(Position position) {
  first_ = size_ = 0;
  begin_ = position;
}

void History::begin_term(Epoch term, Position start) {
  std::erase_if(terms, [&](const Term& known) { return known.start > start; });
  if (terms.size() == kLongest) terms.erase(terms.begin());
  terms.push_back({term, start});
}

std::optional<Position> History::agrees_until(const History& other) const {
  auto end_of = [](const std::vector<Term>& all, size_t i) {
    return i + 1 < all.size() ? all[i + 1].start : ~Position{0};
  };
  for (size_t i = terms.size(); i-- > 0;) {
    for (size_t j = 0; j < other.terms.size(); j++) {
      if (terms[i].term == other.terms[j].term) return std::min(end_of(terms, i), end_of(other.terms, j));
    }
  }
  return std::nullopt;
}

uint64_t Copy::schema() const {
  return hash_key(
      std::array<uint64_t, 3>{state.schema(), shards, shared != nullptr ? shared->state.schema() + 1 : 0}, 0);
}

void Copy::forget() {
  state.set_mode(Partition::Mode::kDormant);
  state.clear();
  log.restart(0);
  history = {};
}

}  // namespace flowkeel::chain
