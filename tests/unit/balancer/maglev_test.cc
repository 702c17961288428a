#include <flowkeel/balancer/maglev.hh>

#include <gtest/gtest.h>

#include <algorithm>

namespace flowkeel::test {
namespace {

using balancer::Maglev;
using Members = std::vector<Maglev::Member>;

Members equal_members(uint64_t count, uint64_t seed) {
  Members members;
  for (uint64_t i = 0; i < count; i++) members.push_back({hash_key(i, seed), 1});
  return members;
}

// The name of the member that each slot's flows go to, if `down` is passed over.
std::vector<uint64_t> owners(const Members& members, uint64_t down = 0) {
  Maglev table(members);
  std::vector<uint64_t> names;
  names.reserve(Maglev::kSlots);
  for (uint64_t slot = 0; slot < Maglev::kSlots; slot++)
    names.push_back(
        members[table.pick(slot, [&](size_t i) { return members[i].name != down; }).value()].name);
  return names;
}

// The share of all flows that move although neither of their backends is the one that changed.
double needless_moves(const Members& before, const Members& after, uint64_t changed) {
  std::vector<uint64_t> from = owners(before);
  std::vector<uint64_t> to = owners(after);
  double moved = 0;
  for (size_t i = 0; i < from.size(); i++)
    moved += from[i] != to[i] && from[i] != changed && to[i] != changed;
  return moved / Maglev::kSlots;
}

TEST(Maglev, EqualMembersDifferByAtMostOneSlot) {
  for (uint64_t count : {1, 2, 7, 100, 256}) {
    Members members = equal_members(count, count);
    std::vector<uint64_t> names = owners(members);
    for (const auto& member : members)
      EXPECT_NEAR(std::ranges::count(names, member.name), 1.0 * Maglev::kSlots / count, 1);
  }
}

TEST(Maglev, SharesFollowWeights) {
  for (const auto& weights :
       std::vector<std::vector<uint32_t>>{{1, 2, 3}, {1000, 1}, {5, 0, 999, 1000, 17}}) {
    Members members = equal_members(weights.size(), 1);
    double total = 0;
    for (size_t i = 0; i < weights.size(); i++) total += members[i].weight = weights[i];
    std::vector<uint64_t> names = owners(members);
    for (const auto& [name, weight] : members)
      EXPECT_NEAR(std::ranges::count(names, name), Maglev::kSlots * weight / total, weight == 0 ? 0 : 3);
  }
}

TEST(Maglev, TheLightestMemberHasASlot) {
  Members members = equal_members(256, 1);
  for (size_t i = 1; i < members.size(); i++) members[i].weight = 1000;
  EXPECT_EQ(std::ranges::count(owners(members), members[0].name), 1);
}

TEST(Maglev, TheOrderOfMembersPlaysNoPart) {
  Members members = equal_members(9, 2);
  members[3].weight = 4;
  EXPECT_EQ(owners(members), owners({members.rbegin(), members.rend()}));
}

TEST(Maglev, AChangeMovesFewOtherFlows) {
  for (uint64_t count : {3, 10, 100}) {
    Members all = equal_members(count, count);
    Members heavier = all;
    heavier[0].weight = 2;
    EXPECT_LT(needless_moves(all, {all.begin() + 1, all.end()}, all[0].name), 0.02) << count;
    EXPECT_LT(needless_moves(all, heavier, all[0].name), 0.02) << count;
  }
}

TEST(Maglev, AFailureMovesNoOtherFlowAndSpreadsItsOwnByWeight) {
  Members members = equal_members(3, 3);
  members[2].weight = 2;
  std::vector<uint64_t> before = owners(members);
  std::vector<uint64_t> after = owners(members, members[0].name);
  for (size_t i = 0; i < before.size(); i++)
    ASSERT_TRUE(before[i] == after[i] || before[i] == members[0].name);
  EXPECT_EQ(std::ranges::count(after, members[0].name), 0);
  EXPECT_NEAR(std::ranges::count(after, members[1].name), Maglev::kSlots / 3.0, 100);
}

TEST(Maglev, TheLastFewUsableMembersAreFoundByWeight) {
  Members members = equal_members(3, 4);
  members[0].weight = 1000;
  members[2].weight = 3;
  Maglev table(members);
  int light = 0;
  for (uint64_t flow = 0; flow < 4000; flow++)
    light += table.pick(hash_key(flow, 0), [](size_t i) { return i != 0; }).value() == 1;
  EXPECT_NEAR(light, 1000, 100);
  EXPECT_FALSE(table.pick(1, [](size_t) { return false; }));
  EXPECT_FALSE(Maglev({{1, 0}}).pick(1, [](size_t) { return true; }));
}

}  // namespace
}  // namespace flowkeel::test
