#include <flowkeel/balancer/ledger.hh>

namespace flowkeel::balancer {

bool Ledger::is_down(const MemberKey& member) const {
  const Account* account = peek(member);
  return account != nullptr && account->down;
}

// A verdict always finds room.
bool Ledger::has_room_for(const MemberKey& member) const {
  return size() + Services::kMostBackends < capacity() || peek(member) != nullptr;
}

template <class Change>
void Ledger::revise(const MemberKey& member, Change change) {
  Entry entry = look_up(member);
  Account account = entry ? *entry : Account{member};
  change(account);
  if (account.connections == 0 && !account.down) {
    if (entry) erase(entry);
  } else if (entry) {
    update(entry, account, kUntilErased);
  } else {
    insert(account, kUntilErased);
  }
}

void Ledger::count(const MemberKey& member, int change) {
  revise(member, [&](Account& account) {
    account.connections = std::max<int64_t>(int64_t{account.connections} + change, 0);
  });
}

// The members of which the prober knows better.
std::vector<MemberKey> Ledger::outdated() {
  uint64_t version = prober_.version();
  if (std::exchange(version_, version) == version) return {};
  std::vector<MemberKey> members = prober_.down();
  std::erase_if(members, [&](const MemberKey& member) { return is_down(member); });
  for_each([&](const Account& account) {
    if (account.down && prober_.verdict(account.member) == Prober::Verdict::kUp)
      members.push_back(account.member);
  });
  return members;
}

void Ledger::expire() {
  std::vector<MemberKey> members = outdated();
  members.resize(observed<uint16_t>(members.size()));
  for (const MemberKey& member : members) {
    revise(observed(member), [](Account& account) { account.down = !account.down; });
    changes_++;
  }
}

}  // namespace flowkeel::balancer
