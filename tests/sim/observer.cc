#include "tests/sim/observer.hh"

#include <flowkeel/net/sharding.hh>

namespace flowkeel::sim {
namespace {

// The term in which the log up to `position` was finished.
chain::Epoch author(const chain::History& history, chain::Position position) {
  chain::Epoch term = 0;
  for (const chain::History::Term& known : history.terms) {
    if (known.start < position) term = known.term;
  }
  return term;
}

}  // namespace

void Observer::on_packet(Direction direction, const Buffer& packet) {
  auto label = load<Label>(&packet[Label::kAt]);
  require(packet.size() == ip::length(packet.data()), "a packet changed its length");
  for (size_t at = Label::kAt + sizeof label; at < packet.size(); at++) {
    require(packet[at] == static_cast<uint8_t>(at + label.number), "a packet's payload changed");
  }
  require(arrived_.insert({direction, label.number}).second, "a packet left twice");
  uint64_t& last = last_of_flow_[{direction, label.flow}];
  require(!expect_order || label.number > last, "a packet overtook another of its flow");
  last = label.number;

  for (size_t i = 0; i < kinds_.size(); i++) {
    Life life{i, label.marks[i].lineage};
    delivered_[life]++;
    seen_[life] = std::max(seen_[life], label.marks[i].seen);
    bool ledger = is_ledger(kinds_[i]);
    if (!ledger && !(kinds_[i] == Kind::kNat && direction == Direction::kForward)) continue;
    uint64_t owner = 2 * label.flow + index(direction);
    uint64_t value = label.marks[i].value;
    require(value_of_owner_.try_emplace({life, owner}, value).first->second == value,
            "state that a released packet depended on has changed");
    require(owner_of_value_.try_emplace({life, ledger ? value >> 32 : value}, owner).first->second == owner,
            "two flows were given the same mapping");
  }
}

void Observer::check_heads() const {
  for (size_t i = 0; i < kinds_.size(); i++) {
    std::array<uint64_t, kMostShards> holder;
    std::fill_n(holder.begin(), settings_.shards, 0);
    for (const auto& server : servers_) {
      if (!server || !server->node().shard(0).stage(i).head) continue;
      require(server->function(i).atomic(), "a head has half of a transaction");
      for (size_t shard = 0; shard < settings_.shards; shard++) {
        const chain::Head& head = *server->node().shard(shard).stage(i).head;
        if (!head.may_emit(server->clock())) continue;
        uint64_t lineage = planner_.lineage(i, head.stream().term);
        require(std::exchange(holder[shard], lineage) != lineage, "two heads hold a lease at once");
      }
    }
  }
}

void Observer::check_copy(size_t function, const chain::Stage& stage) {
  const chain::Copy& copy = stage.copy();
  require(copy.log.size() <= 2 * settings_.tuning.log_limit, "a log grows without bound");
  bool whole = stage.head ? !stage.head->followers().empty() : stage.replica && stage.replica->synced();
  if (!whole) return;
  chain::Position applied = stage.head ? copy.log.end() : copy.log.begin();
  // A replica has the whole state only once it has applied the copy, which may be a heartbeat later.
  if (stage.replica && applied != stage.replica->position()) return;
  // A head that had no members has written without logging, and its log has not moved on yet.
  if (stage.head && std::ranges::none_of(stage.head->followers(), &chain::Head::Follower::counted)) return;
  uint64_t hash = copy.state.hash();
  auto known =
      hashes_.try_emplace({function, copy.shard, author(copy.history, applied), applied}, hash).first;
  require(known->second == hash, "two copies differ at the same log position");
}

void Observer::check_copies() {
  for (const auto& server : servers_) {
    if (!server) continue;
    require(server->packets() <= 8 * kinds_.size() * settings_.shards * settings_.tuning.hold_limit,
            "packets pile up");
    for (size_t i = 0; i < kinds_.size(); i++) {
      for (size_t shard = 0; shard < settings_.shards; shard++)
        check_copy(i, server->node().shard(shard).stage(i));
      const auto& head = server->node().shard(0).stage(i).head;
      if (!head || head->stream().term != planner_.layout().groups[i].term) continue;
      require(server->function(i).shared_count() >= seen_[{i, planner_.lineage(i, head->stream().term)}],
              "shared state that a released packet read has been lost");
    }
  }
}

void Observer::check_counts() const {
  for (size_t i = 0; i < kinds_.size(); i++) {
    const chain::Layout::Group& group = planner_.layout().groups[i];
    auto delivered = delivered_.find({i, planner_.lineage(i, group.term)});
    if (kinds_[i] != Kind::kMonitor || delivered == delivered_.end()) continue;
    require(planner_.running(group.head)->function(i).packets_counted() >= delivered->second,
            "the monitor counted fewer packets than were delivered");
  }
  for (const auto& server : servers_)
    require(server->packets() == 0, "packets are still held after the faults ended");
}

void Observer::check_audit(uint32_t id) const {
  for (size_t i = 0; i < kinds_.size(); i++) {
    const chain::Layout::Group& group = planner_.layout().groups[i];
    auto audit = [&](const std::string& node) { return planner_.running(node)->node().audit(i); };
    require(audit(group.head).id == id && audit(group.head).done, "an audit did not finish");
    for (const chain::Layout::Member& member : group.members) {
      Partition::Audit own = audit(member.node);
      require(own.id == id && own.done && own.hash == audit(group.head).hash, "a replica's audit differs");
    }
  }
}

}  // namespace flowkeel::sim
