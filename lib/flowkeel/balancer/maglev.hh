// Consistent hashing with weights, after Eisenbud et al., "Maglev: A Fast and Reliable Software Network Load
// Balancer" (NSDI 2016). Equal members give an equal table on every node.
#pragma once

#include <flowkeel/net/hash.hh>

#include <optional>
#include <vector>

namespace flowkeel::balancer {

class Maglev {
 public:
  // A prime, and fixed: another size would move nearly every flow.
  static constexpr uint32_t kSlots = 16381;
  static constexpr size_t kMostMembers = 256;

  struct Member {
    uint64_t name;  // a hash of what it is
    uint32_t weight;

    bool operator==(const Member&) const = default;
  };

  // The members' order plays no part. One of weight 0 is never picked, and any other has at least one slot.
  explicit Maglev(std::vector<Member> members);

  const std::vector<Member>& members() const { return members_; }

  // The member for a flow's hash, among those whose number `usable` accepts. Flows of a member that is passed over
  // are spread over the rest by weight and no other flow moves, so a change of health needs no new table.
  template <class Usable>
  std::optional<size_t> pick(uint64_t hash, Usable usable) const {
    if (slots_.empty()) return std::nullopt;
    for (unsigned tries = 0; tries < kTries; tries++, hash = hash_key(hash, tries)) {
      if (size_t member = slots_[hash % kSlots]; usable(member)) return member;
    }
    // Few are usable, if any. One pass draws among them.
    std::optional<size_t> picked;
    uint64_t total = 0;
    for (size_t member : by_name_) {
      if (!usable(member)) continue;
      total += members_[member].weight;
      if (hash_key(hash, members_[member].name) % total < members_[member].weight) picked = member;
    }
    return picked;
  }

 private:
  static constexpr unsigned kTries = 16;

  std::vector<uint8_t> turns() const;

  std::vector<Member> members_;
  std::vector<uint8_t> by_name_;  // those that have weight
  std::vector<uint8_t> slots_;
};

}  // namespace flowkeel::balancer
