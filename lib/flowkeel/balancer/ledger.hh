// What one shard knows of its backends and replicates: which are down, and how many open connections each has.
#pragma once

#include <flowkeel/balancer/prober.hh>
#include <flowkeel/state.hh>

namespace flowkeel::balancer {

// There is one only for a member that is down or has connections.
struct Account {
  MemberKey member;
  uint32_t connections = 0;
  bool down = false;

  MemberKey key(unsigned) const { return member; }
  void describe(auto& field) {
    field("member", member);
    field("connections", connections);
    field("down", down);
  }
};

class Ledger : public Table<Account> {
 public:
  // Removed backends have accounts too, for as long as their connections last.
  static constexpr uint32_t kAccounts = 8 * Services::kMostBackends;

  explicit Ledger(const Prober& prober) : prober_(prober) {}

  bool is_down(const MemberKey& member) const;
  // False if there is no room to count a connection to it.
  bool has_room_for(const MemberKey& member) const;
  void count(const MemberKey& member, int change);
  // Rises whenever is_down() may have changed. Soft.
  uint32_t changes() const { return changes_; }

 protected:
  // Takes over the prober's verdicts. A step of expiry is a transaction that every shard has regularly and only
  // while it serves, even with no traffic.
  void expire() override;
  void resume() override { changes_++; }

 private:
  std::vector<MemberKey> outdated();
  template <class Change>
  void revise(const MemberKey& member, Change change);

  const Prober& prober_;
  uint64_t version_ = 0;  // the prober's, when its verdicts were last taken
  uint32_t changes_ = 0;
};

}  // namespace flowkeel::balancer
