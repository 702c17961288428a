#include <flowkeel/geo/cells.hh>

namespace flowkeel::geo {

bool Cells::allocate(uint32_t count) {
  if (count == 0 || count > kMost) return false;
  cells_.assign(count, {});
  dirty_.reserve(count);
  return true;
}

void Cells::begin_window(uint64_t window) {
  window_ = window;
  window_changed_ = partition().logged();
  std::ranges::fill(cells_, Cell{});
  for (std::vector<Share>& shares : shares_) std::ranges::fill(shares, Share{});
  dirty_.clear();
  changed_.clear();
}

void Cells::restart_every(Millis period) {
  const uint64_t window = (seat != nullptr ? seat->time : partition().now()) / period;
  if (!partition().writable() || (seat != nullptr ? window <= window_ : window == window_)) return;
  begin_window(window);
  written_ = partition().note_write();
}

void Cells::set_share(unsigned owner, uint32_t index, Share share) {
  if (shares_[owner].empty()) shares_[owner].resize(size());
  const Share old = std::exchange(shares_[owner][index], share);
  cells_[index].total =
      sum(cells_[index].total, static_cast<int64_t>(static_cast<uint64_t>(share.value) - old.value));
}

void Cells::wake() {
  dirty_.clear();
  for (uint32_t index = 0; index < size(); index++) {
    cells_[index].dirty = cells_[index].unsent != 0;
    if (cells_[index].dirty) dirty_.push_back(index);
  }
}

void Cells::write(unsigned owner, std::span<const uint32_t> indexes, Deltas& out) const {
  if (indexes.empty()) return;
  Writer delta = out.add(sizeof window_ + 1 + sizeof(uint32_t) + indexes.size() * kShareSize);
  delta.put(window_);
  delta.put<uint8_t>(owner);
  delta.put<uint32_t>(indexes.size());
  for (const uint32_t index : indexes) {
    delta.put(index);
    delta.put(shares_[owner][index].version);
    delta.put(shares_[owner][index].value);
  }
}

void Cells::flush(Deltas& out) {
  for (const uint32_t index : dirty_) {
    const Cell before = cells_[index];
    const Share own = share_of(seat->number, index);
    set_share(seat->number, index, {std::max(own.version + 1, 1U), sum(own.value, before.unsent)});
    cells_[index] = {before.total, 0, false, before.changed};
    note_change(index);
  }
  write(seat->number, dirty_, out);
  dirty_.clear();
}

bool Cells::scan(uint64_t& cursor, Deltas& out, size_t bytes) {
  while (cursor / size() < Seat::kMost && shares_[cursor / size()].empty()) cursor += size();
  const unsigned owner = cursor / size();
  if (owner == Seat::kMost) return true;
  std::vector<uint32_t> indexes;
  for (size_t steps = bytes / kShareSize + 1; steps > 0 && cursor / size() == owner; steps--, cursor++) {
    if (shares_[owner][cursor % size()].version != 0) indexes.push_back(cursor % size());
  }
  write(owner, indexes, out);
  return false;
}

bool Cells::merge(Reader& in) {
  const auto window = in.get<uint64_t>();
  const auto owner = in.get<uint8_t>();
  Reader shares(in.take(size_t{in.get<uint32_t>()} * kShareSize));
  if (!in.ok() || owner >= Seat::kMost) return false;
  if (window > window_) begin_window(window);
  while (window == window_ && !shares.empty()) {
    const auto index = shares.get<uint32_t>();
    const Share theirs{shares.get<uint32_t>(), shares.get<int64_t>()};
    if (index >= size()) return false;
    const Share mine = share_of(owner, index);
    const auto lead = static_cast<int32_t>(theirs.version - mine.version);
    if (mine.version != 0 && (lead < 0 || (lead == 0 && theirs.value <= mine.value))) continue;
    set_share(owner, index, theirs);
    note_change(index);
  }
  return true;
}

// As an object that a chain replicates.

uint64_t Cells::hash(uint32_t from, uint32_t to) const {
  uint64_t all = from == 0 ? window_ : 0;
  for (uint32_t index = from; index < std::min(to, size()); index++)
    all += hash_key(std::array{cells_[index].total, cells_[index].unsent}, index);
  return all;
}

void Cells::clear() {
  begin_window(0);
  window_changed_ = false;
}

size_t Cells::changes_size() const {
  if (changed_.empty() && !window_changed_) return 0;
  const size_t owners = std::ranges::count(shares_, false, &std::vector<Share>::empty);
  return sizeof window_ + sizeof(uint32_t) + changed_.size() * (13 + 13 * owners);
}

void Cells::write_cell(uint32_t index, Writer& out) const {
  out.put(index);
  out.put(cells_[index].unsent);
  for (uint8_t owner = 0; owner < Seat::kMost; owner++) {
    const Share share = share_of(owner, index);
    if (share.version == 0) continue;
    out.put(owner);
    out.put(share.version);
    out.put(share.value);
  }
  out.put(Seat::kNone);
}

void Cells::write_changes(Writer& out) {
  out.put(window_);
  out.put<uint32_t>(changed_.size());
  for (const uint32_t index : changed_) {
    cells_[index].changed = false;
    write_cell(index, out);
  }
  changed_.clear();
  window_changed_ = false;
}

bool Cells::apply_changes(Reader& in) {
  if (const auto window = in.get<uint64_t>(); window != window_) begin_window(window);
  for (auto count = in.get<uint32_t>(); count > 0; count--) {
    const auto index = in.get<uint32_t>();
    if (!in.ok() || index >= size()) return false;
    Cell& cell = cells_[index];
    const auto unsent = in.get<int64_t>();
    cell.total = sum(
        cell.total, static_cast<int64_t>(static_cast<uint64_t>(unsent) - std::exchange(cell.unsent, unsent)));
    for (uint8_t owner = 0; (owner = in.get<uint8_t>()) != Seat::kNone;) {
      if (!in.ok() || owner >= Seat::kMost) return false;
      set_share(owner, index, {in.get<uint32_t>(), in.get<int64_t>()});
    }
  }
  return in.ok();
}

bool Cells::copy(uint32_t& cursor, size_t bytes) {
  window_changed_ = true;
  for (size_t steps = bytes / kShareSize / 2 + 1; steps > 0 && cursor < size(); steps--, cursor++) {
    if (!std::exchange(cells_[cursor].changed, true)) changed_.push_back(cursor);
  }
  return cursor >= size();
}

}  // namespace flowkeel::geo
