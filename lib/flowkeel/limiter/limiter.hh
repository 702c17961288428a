// A policer: token buckets, in total or for each host, prefix or flow.
//
// A bucket's exact debt is soft. The log follows it in steps of an eighth of the burst, and a packet waits only if it
// would put the debt more than a quarter of the burst ahead of what is committed. So that is the most that a
// failover can forgive. Under rollback a write costs little and a replay must be exact, so every packet writes.
#pragma once

#include <flowkeel/functions/function.hh>
#include <flowkeel/limiter/limit.hh>
#include <flowkeel/limiter/shared.hh>

namespace flowkeel::limiter {

// The grains that a bucket lacked at some time.
struct Debt {
  uint64_t grains = 0;
  Millis at = 0;

  void describe(auto& field) {
    field("grains", grains);
    field("at", at);
  }
};

// One that is not in a table is full.
struct Bucket {
  FlowKey6 name;
  Debt logged;
  // Soft. On a new head they are all zero.
  Debt exact{};
  Debt logged_before{};
  uint32_t written = 0;  // what note_write() said of `logged`
  uint32_t written_before = 0;
  uint64_t untold = 0;  // grains of which other instances do not know

  FlowKey6 key(unsigned) const { return name; }
  void describe(auto& field) {
    field("name", name);
    field("logged", logged);
  }
};

class Limiter {
 public:
  enum class Per : uint8_t { kTotal, kInside, kOutside, kFlow };
  // One for each unit and direction.
  static constexpr uint32_t kCommonBuckets = 9;

  // From any thread.
  void set_limit(const Limit& limit);
  void process(Direction direction, std::span<Work> batch);
  Ledger& share() {
    return ledger.emplace(
        [this](const FlowKey6& name, uint64_t grains) { charge_for_another(name, grains); });
  }

  Per per = Per::kTotal;
  bool shared = false;    // whether the tables are declared for all shards
  Table<Bucket> buckets;  // not used for a total
  Table<Bucket> common;   // the total, or what the keys that find `buckets` full share
  std::optional<Ledger> ledger;
  // Soft.
  uint64_t passed = 0;
  uint64_t overflowed = 0;

 private:
  using Entry = Table<Bucket>::Entry;

  // Returns what the packet costs, and leaves its bucket's name in `flow6`.
  uint64_t prepare(Work& work, Direction direction) const;
  FlowKey6 common_name(Direction direction) const;
  Entry bucket_for(const Work& work, Direction direction, Table<Bucket>*& table);
  Drop charge(Work& work, Direction direction, uint64_t cost);
  void charge_for_another(const FlowKey6& name, uint64_t grains);
  uint64_t greatest_debt() const;
  void log(Table<Bucket>& table, Entry entry);
  Millis timeout_for(uint64_t debt) const;

  std::mutex mutex_;
  Limit wanted_;  // guarded by `mutex_`
  Limit limit_;   // of the batch in hand
};

}  // namespace flowkeel::limiter
