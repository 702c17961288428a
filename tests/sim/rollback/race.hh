// A function whose output depends on the order in which shards take locks, on chance, and on declared inputs. It
// guards its state as an instrumented element does.
#pragma once

#include "tests/sim/rollback/history.hh"

#include <flowkeel/rollback/master.hh>

namespace flowkeel::sim::recovery {

// Lets other shards run, in the middle of a transaction. `must`: this one can do nothing until they have.
using Preempt = std::function<void(bool must)>;

// A value behind a recursive lock, which is a seqlock too.
class Cell final : public Object {
 public:
  struct Contents {
    uint64_t value = 0;
    uint64_t writes = 0;
  };

  Cell(uint64_t initial, History& history, const Preempt& preempt)
      : initial_(initial), contents_{initial}, history_(history), preempt_(preempt) {}

  void lock();
  bool attempt();
  void unlock();
  bool held() const { return depth_ > 0; }
  // With the lock held.
  Contents write(uint64_t event);
  const Contents& contents() const { return contents_; }
  uint64_t read_without_lock();

 private:
  bool try_lock();
  void wait_and_lock();

  uint64_t schema() const override { return 1; }
  uint64_t hash(uint32_t, uint32_t) const override { return contents_.value; }
  void clear() override;
  size_t changes_size() const override { return changed_ ? sizeof contents_ : 0; }
  void write_changes(Writer& out) override;
  bool apply_changes(Reader& in) override;
  bool copy(uint32_t&, size_t) override { return changed_ = true; }

  uint64_t initial_;
  Contents contents_;
  bool changed_ = false;
  Order order_;
  const Journal* holder_ = nullptr;
  unsigned depth_ = 0;
  uint32_t version_ = 0;  // odd while the lock is held
  History& history_;
  const Preempt& preempt_;
};

class Race final : public Input {
 public:
  Race(rollback::Master& master, History& history, Preempt preempt, uint64_t seed);

  // Fills in the label's ticket and shared values.
  void process(Label& label);
  void run(Bytes argument) override;
  // As a thread does that is in no transaction. It gives up if the lock is held.
  void stray();

  const Cell::Contents& contents(size_t cell) const { return cells_[cell].contents(); }

 private:
  // Locks are taken in this order, or else by attempt().
  enum : uint8_t { kCounter, kMiddle, kPublished };

  void take_ticket(Label& label);
  void write(size_t cell, Label& label);

  Dice dice_;
  Preempt preempt_;
  std::deque<Cell> cells_;
};

}  // namespace flowkeel::sim::recovery
