// One shard's records, on their way from its transactions to the exporter.
#pragma once

#include <flowkeel/ipfix/records.hh>
#include <flowkeel/state/partition.hh>

#include <deque>
#include <mutex>

namespace flowkeel::ipfix {

// A record waits here, as a packet would, until a failover would keep the transaction that made it. So the node that
// takes over never makes it again. Declare it with the shard's state; it adds nothing to the log.
class Outbox : public Object {
 public:
  static constexpr size_t kCapacity = 1 << 16;

  // While it is closed, nobody should add.
  bool is_open() const { return open_.load(std::memory_order_relaxed); }
  void set_open(bool open);

  // From a transaction. A replay adds nothing.
  void add(const Record& record);
  size_t size() const;
  // Records that found it full.
  uint64_t overflows() const { return overflows_.load(std::memory_order_relaxed); }

  // From any thread. Appends up to `most` of the records that may go.
  void take(std::vector<Record>& out, size_t most);

 protected:
  uint64_t schema() const override { return 0; }
  uint64_t hash(uint32_t, uint32_t) const override { return 0; }
  size_t changes_size() const override { return 0; }
  void write_changes(Writer&) override {}
  bool apply_changes(Reader&) override { return false; }
  bool copy(uint32_t&, size_t) override { return true; }
  void clear() override { end_term(); }
  void resume() override {
    if (!partition().repeatable()) end_term();
  }
  uint64_t take_over(Object& old) override;

 private:
  struct Waiting {
    Record record;
    uint32_t ticket;
  };

  // Tickets will mean something else. What is not safe by now is for the node that took over to report.
  void end_term();
  void note_safe();

  std::atomic<bool> open_ = false;
  std::atomic<uint64_t> overflows_ = 0;
  mutable std::mutex mutex_;
  std::deque<Waiting> waiting_;
  size_t safe_ = 0;  // how many of the first are known to be
};

}  // namespace flowkeel::ipfix
