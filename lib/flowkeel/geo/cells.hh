// An array of convergent counts. Each is the sum of a share for each seat, which only that seat writes and which is sent
// whole, so that nothing is counted twice however often it is sent.
#pragma once

#include <flowkeel/state/convergent.hh>

namespace flowkeel::geo {

class Cells : public Convergent, private Object {
 public:
  static constexpr uint32_t kMost = 1 << 22;

  // False past kMost.
  [[nodiscard]] bool allocate(uint32_t count);
  uint32_t size() const { return cells_.size(); }

  int64_t get(uint32_t index) const {
    partition().note_read(written_);
    return cells_[index].total;
  }
  void add(uint32_t index, int64_t amount) {
    if (!partition().writable()) return;
    Cell& cell = cells_[index];
    cell.total = sum(cell.total, amount);
    cell.unsent = sum(cell.unsent, amount);
    if (!std::exchange(cell.dirty, true)) dirty_.push_back(index);
    note_change(index);
  }
  // Before counting: all counts start again from zero with each `period`, at about the same time on every instance.
  void restart_every(Millis period);

  void declare(const Declare& declare) override { declare("", *this); }
  uint64_t kind() const override { return schema(); }
  void wake() override;
  size_t unsent() const override { return dirty_.size() * kShareSize; }
  void flush(Deltas& out) override;
  bool scan(uint64_t& cursor, Deltas& out, size_t bytes) override;
  bool merge(Reader& in) override;

 private:
  static constexpr size_t kShareSize = 16;

  struct Cell {
    int64_t total = 0;
    int64_t unsent = 0;  // in no share yet: a seat's new holder must first learn what the last one counted
    bool dirty = false;
    bool changed = false;  // for the chain's log
  };

  struct Share {
    uint32_t version = 0;
    int64_t value = 0;
  };

  static int64_t sum(int64_t one, int64_t other) {
    return static_cast<int64_t>(static_cast<uint64_t>(one) + other);
  }
  void note_change(uint32_t index) {
    written_ = partition().note_write();
    if (partition().logged() && !std::exchange(cells_[index].changed, true)) changed_.push_back(index);
  }
  Share share_of(unsigned owner, uint32_t index) const {
    return shares_[owner].empty() ? Share{} : shares_[owner][index];
  }
  void set_share(unsigned owner, uint32_t index, Share share);
  void write(unsigned owner, std::span<const uint32_t> indexes, Deltas& out) const;
  void begin_window(uint64_t window);
  void write_cell(uint32_t index, Writer& out) const;

  uint64_t schema() const override { return hash_text("cells", cells_.size()); }
  uint32_t extent() const override { return size(); }
  uint64_t hash(uint32_t from, uint32_t to) const override;
  void clear() override;
  size_t changes_size() const override;
  void write_changes(Writer& out) override;
  bool apply_changes(Reader& in) override;
  bool copy(uint32_t& cursor, size_t bytes) override;

  std::vector<Cell> cells_;
  std::array<std::vector<Share>, Seat::kMost> shares_;  // empty until that seat has counted
  uint64_t window_ = 0;
  bool window_changed_ = false;
  uint32_t written_ = 0;
  std::vector<uint32_t> dirty_;
  std::vector<uint32_t> changed_;
};

}  // namespace flowkeel::geo
