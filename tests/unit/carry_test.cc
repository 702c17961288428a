// What a hot-swap keeps of declared state, and what it says about the rest.
#include "tests/support/random.hh"

#include <flowkeel/state.hh>
#include <flowkeel/state/carry.hh>

#include <gtest/gtest.h>

#include <map>

namespace flowkeel::test {
namespace {

using Losses = std::vector<std::string>;
const int kOldGraph = 0;
const int kNewGraph = 0;

struct Lease {
  uint32_t host = 0;
  uint16_t port = 0;

  uint32_t key(unsigned which) const { return 2 * host + which; }
  void describe(auto& field) {
    field("host", host);
    field("port", port);
  }
};

// The same record, as another version of a package might lay it out.
struct RelaidLease {
  uint64_t soft = 0;
  uint16_t port = 0;
  uint32_t host = 0;

  uint32_t key(unsigned which) const { return 2 * host + which; }
  void describe(auto& field) {
    field("host", host);
    field("port", port);
  }
};

template <class Record = Lease>
struct Lessor {
  Lessor(const int& graph, const char* name, uint32_t capacity = 16) {
    state.open(&graph, name);
    state.declare("leases", leases);
    state.declare("count", count);
    EXPECT_TRUE(leases.allocate(capacity));
  }

  std::map<uint32_t, uint16_t> contents() const {
    std::map<uint32_t, uint16_t> all;
    leases.for_each([&](const Record& lease) { all[lease.host] = lease.port; });
    return all;
  }

  State state;
  Table<Record, 2> leases;
  Counter count;
};

Losses carry_over() { return Carrier::carry(&kOldGraph, &kNewGraph); }

// Leaves holes, so that the entries lie in slots that a smaller table does not have.
void fill_leases(Lessor<>& lessor, uint32_t seed) {
  Random random(seed);
  for (uint32_t host = 0; host < lessor.leases.capacity(); host++)
    lessor.leases.insert({host, static_cast<uint16_t>(random.word())}, 1000);
  for (uint32_t host = 0; host < lessor.leases.capacity(); host++) {
    if (random.below(2) == 0) lessor.leases.erase(lessor.leases.find(2 * host));
  }
}

template <class Record>
void expect_whole_carry(uint32_t seed, int spare) {
  auto old = std::make_unique<Lessor<>>(kOldGraph, "x", 9000);
  fill_leases(*old, seed);
  old->count.add(seed);
  auto expected = old->contents();
  Lessor<Record> fresh(kNewGraph, "x", spare < 0 ? 9000 : expected.size() + spare);
  EXPECT_EQ(carry_over(), Losses{});
  old.reset();

  EXPECT_EQ(fresh.contents(), expected);
  EXPECT_EQ(fresh.count.peek(), seed);
  for (uint32_t key = 0; key < 18'000; key++)
    ASSERT_EQ(bool(fresh.leases.find(key)), expected.contains(key / 2));
  Record extra;
  extra.host = 10'000;
  EXPECT_EQ(bool(fresh.leases.insert(extra, 1000)), spare != 0);
}

TEST(Carry, KeepsEveryEntryThatFits) {
  for (uint32_t seed = 1; seed <= 3; seed++) {
    for (int spare : {-1, 0, 1, 20'000}) {
      expect_whole_carry<Lease>(seed, spare);
      expect_whole_carry<RelaidLease>(seed, spare);
    }
  }
}

TEST(Carry, CountsTheEntriesThatDoNotFit) {
  Lessor old(kOldGraph, "x");
  Lessor fresh(kNewGraph, "x", 4);
  for (uint32_t host = 0; host < 10; host++) old.leases.insert({host, 1}, 1000);
  EXPECT_EQ(carry_over(), Losses{"x.leases is kept in part: 6 of its entries did not fit"});
  EXPECT_EQ(fresh.leases.size(), 4U);
}

TEST(Carry, EntriesExpireNoSoonerAndAtMostAQuarterLater) {
  for (uint32_t capacity : {16, 17}) {
    Lessor old(kOldGraph, "x");
    Lessor fresh(kNewGraph, "x", capacity);
    old.state.set_time(50'000);
    old.leases.insert({1, 1}, 1000);
    old.state.set_time(50'200);
    old.leases.find(2);
    carry_over();
    EXPECT_TRUE(fresh.leases.look_up(2));
    fresh.state.set_time(51'200);
    EXPECT_TRUE(fresh.leases.look_up(2));
    fresh.state.set_time(51'451);
    EXPECT_FALSE(fresh.leases.look_up(2));
  }
}

TEST(Carry, NamesWhatHasNoSuccessor) {
  Lessor gone(kOldGraph, "gone");
  Lessor old(kOldGraph, "x");
  old.count.add(5);
  State state;
  Value<uint32_t> narrower(7);
  state.open(&kNewGraph, "x");
  state.declare("count", narrower);
  EXPECT_EQ(carry_over(),
            (Losses{"the state of gone is not kept: no element of that name declares state in the new graph",
                    "x.leases is not kept: the new element declares no such field",
                    "x.count is not kept: its type has changed"}));
  EXPECT_EQ(narrower.peek(), 7U);
}

TEST(Carry, PairsRenumberedAnonymousElementsInOrder) {
  Lessor first(kOldGraph, "Lessor@2");
  Lessor second(kOldGraph, "Lessor@3");
  first.count.add(1);
  second.count.add(2);
  Lessor new_first(kNewGraph, "Lessor@3");
  Lessor new_second(kNewGraph, "Lessor@14");
  EXPECT_EQ(carry_over(), Losses{});
  EXPECT_EQ(new_first.count.peek(), 1U);
  EXPECT_EQ(new_second.count.peek(), 2U);
}

TEST(Carry, GoesByWholeNamesWhenAnAnonymousElementIsRemoved) {
  Lessor first(kOldGraph, "Lessor@2");
  Lessor second(kOldGraph, "Lessor@3");
  second.count.add(2);
  Lessor kept(kNewGraph, "Lessor@3");
  EXPECT_EQ(carry_over().size(), 1U);
  EXPECT_EQ(kept.count.peek(), 2U);
}

}  // namespace
}  // namespace flowkeel::test
