// The part of Stage that changes roles.
#include <flowkeel/chain/stage.hh>

namespace flowkeel::chain {

std::string Stage::check_role(const Layout::Group& group, uint8_t stream) const {
  if ((head || replica) && stream != stream_)
    return "function '" + group.function + "': its stream cannot change while this node has a copy";
  if (group.head != node_.name || group.fresh || head || (replica && replica->promotable())) return {};
  return "function '" + group.function + "': this node has no copy of its state, so it cannot be promoted";
}

void Stage::take_role(const Layout::Group& group, uint8_t stream, uint32_t min_replicas, Micros now) {
  // A successor that is promoted outright still runs what it has kept. Any other move is simply over.
  if (handover_ && group.term != group_.term && (group.head != node_.name || !group.from.empty())) {
    drop_held();
    handover_.reset();
  }
  group_ = group;
  stream_ = stream;
  min_replicas_ = min_replicas;
  if (!defer_role(now)) assume_role(now);
}

// In a planned move, the group goes on in the old term until the old head has finished.
bool Stage::defer_role(Micros now) {
  if (group_.from.empty()) return false;
  const Layout::Member* member = group_.member(node_.name);
  if (head && head->stream().term < group_.term && group_.from == node_.name) {
    std::vector<Layout::Member> members;
    for (const Head::Follower& follower : head->followers()) {
      const Peer* peer = node_.peers.find(follower.incarnation);
      if (peer == nullptr) continue;
      const std::string& name = peer->link.peer().name;
      const Layout::Member* stays = group_.member(name);
      if (name == group_.head || (stays != nullptr && !stays->learner))
        members.push_back({name, follower.since, false});
    }
    head->set_members(members, min_replicas_, node_.peers, now);
    if (!handover_) handover_.emplace(Handover::kOldHead);
    return true;
  }
  if (!replica || replica->stream().term >= group_.term || group_.from == node_.name) return false;
  if (group_.head != node_.name &&
      (member == nullptr || member->learner || member->since != replica->since())) {
    return false;
  }
  replica->follow(replica->stream(), node_.peers.link(group_.from));
  if (!handover_) handover_.emplace(group_.head == node_.name ? Handover::kSuccessor : Handover::kBystander);
  return true;
}

void Stage::assume_role(Micros now) {
  if (group_.head == node_.name) {
    if (!head || head->stream().term != group_.term) become_head(now);
    head->set_members(group_.members, min_replicas_, node_.peers, now);
  } else if (const Layout::Member* member = group_.member(node_.name)) {
    if (!replica || replica->since() != member->since) {
      drop_role();
      replica.emplace(copy_, member->since, node_.host);
    }
    if (replica->stream().term != group_.term) drop_held();
    handover_.reset();
    replica->follow({stream_, group_.term}, node_.peers.link(group_.head));
  } else {
    drop_role();
  }
}

void Stage::become_head(Micros now) {
  if (handover_) {
    for (size_t way = 0; way < inbox.size(); way++) {
      for (std::vector<Packet>* earlier : {&handover_->kept[way], &handover_->relayed[way]}) {
        backlog_[way].insert(backlog_[way].begin(), earlier->begin(), earlier->end());
      }
    }
    handover_.reset();
  }
  drop_held();
  if (group_.fresh) drop_role();
  if (replica) replica->prepare_promotion();
  replica.reset();
  // A head is appointed again when its successor fails in the middle of a move.
  if (head) {
    Shared::Lock lock = head->begin(now);
    head->end(now);
  }
  head.emplace(copy_, Stream{stream_, group_.term}, node_.tuning, now);
}

void Stage::drop_role() {
  drop_held();
  handover_.reset();
  head.reset();
  replica.reset();
  copy_.forget();
  if (copy_.shared != nullptr && copy_.shard == 0) copy_.shared->forget();
}

void Stage::leave() {
  drop_role();
  group_ = {};
  onward = {};
}

Micros Stage::speaks_until(Micros now) const {
  if (handover_) return now < handover_->speaks_until ? handover_->speaks_until : 0;
  return head ? head->may_emit_until(now) : 0;
}

}  // namespace flowkeel::chain
