// How instances of a limiter keep one limit: each tells what it has let through, and the others add that to their debts.
#pragma once

#include <flowkeel/geo/map.hh>
#include <flowkeel/net/flow6.hh>

namespace flowkeel::limiter {

// One seat's total for one bucket. It is sent whole, so that none is charged twice.
struct Spending {
  uint64_t grains = 0;
  uint64_t latest = 0;  // the last step, which is all that a newcomer charges

  void describe(auto& field) {
    field("grains", grains);
    field("latest", latest);
  }
};

struct Account {
  FlowKey6 bucket;
  uint64_t seat = 0;

  bool operator==(const Account&) const = default;
  void describe(auto& field) {
    field("bucket", bucket);
    field("seat", seat);
  }
};

class Ledger : private geo::OwnTable<geo::Pair<Account, Spending>>,
               public geo::FlowTable<geo::Pair<Account, Spending>> {
 public:
  using Record = geo::Pair<Account, Spending>;
  using Charge = std::function<void(const FlowKey6& bucket, uint64_t grains)>;

  explicit Ledger(const Charge& charge) : FlowTable(table, rules_with(charge)) {}

  [[nodiscard]] bool allocate(uint32_t accounts) { return table.allocate(accounts) && FlowTable::allocate(); }
  void declare(const Declare& declare) override {
    declare("", table);
    FlowTable::declare(declare);
  }

  void spend(const FlowKey6& bucket, uint64_t grains) {
    if (seat == nullptr) return;
    const Account account{bucket, seat->number};
    if (auto entry = table.look_up(account))
      return table.update(entry, {account, {entry->value.grains + grains, grains}}, kLife);
    if (!table.insert({account, {grains, grains}}, kLife)) refusals++;
  }

 private:
  static constexpr Millis kLife = 10'000;

  // A total that wraps takes a new revision, and the difference is still right.
  static Rules rules_with(const Charge& charge) {
    auto join = [](const Record& one, const Record& other) {
      return std::pair(one.value.grains, one.value.latest) < std::pair(other.value.grains, other.value.latest)
                 ? other
                 : one;
    };
    auto heard = [charge](const Record* before, const Record& after) {
      const uint64_t grains =
          before != nullptr ? after.value.grains - before->value.grains : after.value.latest;
      if (grains != 0) charge(after.name.bucket, grains);
    };
    return {.join = join, .heard = heard, .touched = false};
  }
};

}  // namespace flowkeel::limiter
