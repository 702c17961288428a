// A function's log, and the record of which head wrote which part of it.
#pragma once

#include <flowkeel/chain/shared.hh>

#include <memory>

namespace flowkeel::chain {

// The part of a log that is still needed: a byte stream of records, from begin() to end().
class Log {
 public:
  Position begin() const { return begin_; }
  Position end() const { return begin_ + size_; }
  size_t size() const { return size_; }

  // Up to `most` bytes from `from`, which must be between begin() and end().
  Bytes read(Position from, size_t most) const {
    return {buffer_.get() + first_ + (from - begin_), std::min<size_t>(most, end() - from)};
  }

  // Space for `bytes` more. extend() then says how much of it was used.
  uint8_t* reserve(size_t bytes);
  void extend(size_t bytes) { size_ += bytes; }
  void append(Bytes bytes);

  void drop_before(Position position);
  void drop_from(Position position) { size_ = position - begin_; }
  void restart(Position position);

 private:
  std::unique_ptr<uint8_t[]> buffer_;
  size_t capacity_ = 0;
  size_t first_ = 0;
  size_t size_ = 0;
  Position begin_ = 0;
};

// Where each of the latest terms began. Two logs are equal up to the point where their histories part, so a
// replica that outlives its head can cut off what the new head never got, and carry on with no copy.
class History {
 public:
  static constexpr size_t kLongest = 16;

  struct Term {
    Epoch term = 0;
    Position start = 0;
  };

  void begin_term(Epoch term, Position start);
  // How far the two logs agree; nothing if they share no term.
  std::optional<Position> agrees_until(const History& other) const;

  std::vector<Term> terms;
};

// One node's copy of one shard of a function's state. It passes from the replica to the head on promotion.
struct Copy {
  Partition state;
  Shared* shared = nullptr;
  unsigned shard = 0;
  unsigned shards = 1;
  Log log;
  History history;
  // Until then a head may hold a lease from this node, so this node may not act as the head.
  Micros promised_until = 0;

  uint64_t schema() const;
  // Leaves the shared state alone.
  void forget();
};

}  // namespace flowkeel::chain
