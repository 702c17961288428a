// Lists, deletes and watches the flows in one element's tables, a bounded step at a time. See docs/flows.md.
#pragma once

#include <flowkeel/flows/events.hh>
#include <flowkeel/state/declaration.hh>

#include <memory>

namespace flowkeel::flows {

// A table's number in the upper half, and a slot in the lower. Every copy of a table has an entry in the same slot,
// so a cursor outlives a failover.
using Cursor = uint64_t;

uint64_t wall_clock_ms();

class Browser : private Input {
 public:
  struct Step {
    uint32_t visited = 0;  // slots
    uint32_t matched = 0;
    std::optional<Cursor> next;  // none at the end
  };

  explicit Browser(State& state) : state_(state) { state.declare("delete_flows", *this); }

  // describe(record, row) fills in a row. Every node must offer the same tables in the same order.
  template <class AnyTable, class Describe>
  void offer(unsigned shard, AnyTable& table, Describe describe) {
    sources_.push_back(std::make_unique<TableSource<AnyTable, Describe>>(shard, table, describe));
    table.watch([this, describe](const auto& record, Turnover why) {
      if (!events.watched() || replaying()) [[likely]]
        return;
      Row row;
      describe(record, row);
      events.add(row, why, wall_clock_ms());
    });
  }

  // Each visits at most kMostVisits slots. An entry that lives throughout a walk is met exactly once.
  // Appends up to `limit` JSON objects, with commas between them.
  Step list(const Filter& filter, Cursor from, uint32_t limit, std::string& out);
  // Nothing, and nothing is deleted, if the state may not be changed here now.
  std::optional<Step> erase(const Filter& filter, Cursor from);
  // Whether a failover would keep all that has been deleted.
  bool settled() const;

  EventRing events;

 private:
  struct Source {
    explicit Source(unsigned number) : shard(number) {}
    virtual ~Source() = default;
    virtual const Partition& partition() const = 0;
    virtual uint32_t slots() const = 0;
    virtual bool read(uint32_t slot, Row& row) = 0;
    virtual void erase(uint32_t slot) = 0;
    bool settled() const { return !ticket || partition().is_safe(*ticket); }
    unsigned shard;
    std::optional<uint32_t> ticket;  // of its last deletion
  };

  template <class AnyTable, class Describe>
  struct TableSource : Source {
    TableSource(unsigned number, AnyTable& offered, Describe how)
        : Source(number), table(offered), describe(how) {}
    const Partition& partition() const override { return table.partition(); }
    uint32_t slots() const override { return table.slots(); }
    bool read(uint32_t slot, Row& row) override {
      auto entry = table.at(slot);
      if (!entry) return false;
      describe(*entry, row);
      if (table.timeout(entry) == kUntilErased) return true;
      row.expires_ms = std::max<int64_t>(int64_t{table.timeout(entry)} - table.idle(entry), 0);
      return true;
    }
    void erase(uint32_t slot) override {
      if (auto entry = table.at(slot)) table.erase(entry);
    }
    AnyTable& table;
    Describe describe;
  };

  // Stays within one table.
  Step walk(const Filter& filter, Cursor from, uint32_t limit,
            const std::function<void(uint32_t slot, const Row&)>& take);
  // The argument is a table's number and slots, so that a replay needs no filter.
  void run(Bytes argument) override;

  State& state_;
  std::vector<std::unique_ptr<Source>> sources_;
};

}  // namespace flowkeel::flows
