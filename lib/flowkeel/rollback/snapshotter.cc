#include <flowkeel/rollback/snapshotter.hh>

namespace flowkeel::rollback {

void Snapshotter::build_on(size_t stored) {
  whole_ = swept_ = false;
  sweep_.reset();
  sweep_size_ = 0;
  kept_ = stored;
}

void Snapshotter::start_over() {
  build_on(0);
  whole_ = true;
}

void Snapshotter::begin(Spool& out) {
  left_ = state_.record_size();
  drained_ = outpacing_ = false;
  if (whole_ || (!sweep_ && kept_ > 2 * sweep_size_ + tuning_.sweep_floor)) {
    Entry::add_value(out, Kind::kSweep, part_);
    sweep_.emplace();
    sweep_size_ = 0;
    before_sweep_ = kept_;
  }
  sweep_budget_ = whole_ ? SIZE_MAX : left_ + tuning_.least_sweep;
}

void Snapshotter::step(Spool& out, size_t piece, bool outpace) {
  outpace = std::exchange(outpacing_, outpace) && outpace;
  if (sweep_ && sweep_budget_ > 0) {
    size_t bytes = whole_ ? piece : 4 * piece;
    sweep_budget_ -= std::min(sweep_budget_, bytes);
    sweep_size_ += bytes;
    swept_ = state_.copy(*sweep_, bytes);
    if (swept_) sweep_.reset();
    left_ = state_.record_size();
    // A slot that both the sweep and a packet have marked is then written once.
    if (!whole_) return;
  }
  size_t changes = state_.record_size();
  if (changes > Partition::kRecordHeader) {
    size_t bytes = piece + (outpace ? 4 * (changes - std::min(changes, left_)) : 0);
    put(out, state_.write_part(scratch(state_.part_size(bytes)), bytes));
  }
  left_ = state_.record_size();
  if (left_ <= Partition::kRecordHeader + tuning_.piece && !(sweep_ && sweep_budget_ > 0)) drained_ = true;
}

bool Snapshotter::finish(Spool& out) {
  if (size_t size = state_.record_size(); size > Partition::kRecordHeader)
    put(out, state_.write_record(scratch(size)));
  put(out, state_.write_bookmarks(scratch(state_.bookmarks_size())));
  whole_ = false;
  if (swept_) kept_ -= before_sweep_;
  return std::exchange(swept_, false);
}

uint8_t* Snapshotter::scratch(size_t size) {
  if (scratch_.size() < size) scratch_.resize(size);
  return scratch_.data();
}

void Snapshotter::put(Spool& out, size_t size) {
  kept_ += size;
  Kind kind = part_ == StreamId::kOwnState ? Kind::kOwnPiece : Kind::kSharedPiece;
  for (Bytes rest(scratch_.data(), size); !rest.empty();) {
    size_t length = std::min(rest.size(), Entry::kLongestShort);
    Entry::add(out, kind, length).put_bytes(rest.first(length));
    rest = rest.subspan(length);
  }
}

}  // namespace flowkeel::rollback
