#include <flowkeel/balancer/maglev.hh>

#include <algorithm>

namespace flowkeel::balancer {

Maglev::Maglev(std::vector<Member> members) : members_(std::move(members)) {
  for (size_t member = 0; member < members_.size(); member++) {
    if (members_[member].weight != 0) by_name_.push_back(member);
  }
  if (by_name_.empty()) return;
  std::ranges::sort(by_name_, {}, [&](size_t member) { return members_[member].name; });

  // Each member walks the slots in an order of its own, and in its turn takes the first that is free.
  struct Walk {
    uint32_t at;
    uint32_t step;
  };
  std::vector<Walk> walks;
  walks.reserve(members_.size());
  for (const Member& member : members_) {
    walks.push_back({static_cast<uint32_t>(member.name) % kSlots,
                     static_cast<uint32_t>(member.name >> 32) % (kSlots - 1) + 1});
  }
  std::vector<uint8_t> order = turns();
  std::vector<uint8_t> taken(kSlots);
  slots_.resize(kSlots);
  for (uint32_t turn = 0; turn < kSlots; turn++) {
    uint8_t member = order[turn % order.size()];
    auto [at, step] = walks[member];
    while (taken[at] != 0) at = at + step >= kSlots ? at + step - kSlots : at + step;
    taken[at] = 1;
    slots_[at] = member;
    walks[member].at = at;
  }
}

// One cycle of turns, or as much of it as fills the table. Each member has as many as its weight, evenly spaced.
std::vector<uint8_t> Maglev::turns() const {
  uint32_t rounds = std::ranges::max(members_, {}, &Member::weight).weight;
  std::vector<uint32_t> credit(members_.size(), rounds - 1);
  std::vector<uint8_t> order;
  for (uint32_t round = 0; round < rounds && order.size() < kSlots; round++) {
    for (uint8_t member : by_name_) {
      credit[member] += members_[member].weight;
      if (credit[member] < rounds) continue;
      credit[member] -= rounds;
      order.push_back(member);
    }
  }
  return order;
}

}  // namespace flowkeel::balancer
