// The part of Stage that changes roles.
#include <flowkeel/chain/stage.hh>

namespace flowkeel::chain {

std::string Stage::check_role(const Layout::Group& group) const {
  if (group.head != node_.name || group.fresh || head || (replica && replica->promotable())) return {};
  return "function '" + group.function + "': this node has no copy of its state, so it cannot be promoted";
}

void Stage::take_role(const Layout::Group& group, uint32_t min_replicas, Micros now) {
  // A successor that is promoted outright still runs what it has kept. Any other move is simply over.
  if (handover_ && group.term != group_.term && (group.head != node_.name || !group.from.empty())) {
    drop_held();
    handover_.reset();
  }
  group_ = group;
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
      replica.emplace(copy_, member->since);
    }
    if (replica->stream().term != group_.term) drop_held();
    handover_.reset();
    replica->follow({number_, 0, group_.term}, node_.peers.link(group_.head));
  } else {
    drop_role();
  }
}

void Stage::become_head(Micros now) {
  if (handover_) {
    for (size_t way = 0; way < inbox.size(); way++) {
      for (std::vector<Packet>* earlier : {&handover_->kept[way], &handover_->relayed[way]}) {
        inbox[way].insert(inbox[way].begin(), earlier->begin(), earlier->end());
      }
    }
    handover_.reset();
  }
  drop_held();
  if (group_.fresh) drop_role();
  if (replica) replica->prepare_promotion();
  replica.reset();
  // A head is appointed again when its successor fails in the middle of a move.
  if (head) head->end(now);
  head.emplace(copy_, Stream{number_, 0, group_.term}, node_.tuning, now);
}

void Stage::drop_role() {
  drop_held();
  handover_.reset();
  head.reset();
  replica.reset();
  copy_.forget();
}

void Stage::leave() {
  drop_role();
  group_ = {};
  onward = {};
}

void Stage::send_step(HandoverStep::Step step, const std::string& to) {
  node_.peers.link(to)->send_control(HandoverStep{{number_, 0, group_.term}, step});
}

bool Stage::hands_over() const {
  return group_.from == node_.name && (handover_ || (replica && !replica->following()));
}

void Stage::tick_handover(Micros now) {
  if (!hands_over() || now < next_step_at_) return;
  next_step_at_ = now + Handover::kStep;
  if (handover_ && handover_->announced_at != kNever) {
    if (!node_.peers.all_at(group_.term)) handover_->quiet_ticks = 0;
    bool quiet = handover_->quiet_ticks++ >= Handover::kQuietTicks;
    handover_->closed = handover_->closed || quiet || now - handover_->announced_at > Handover::kPatience;
    head->end(now);
    // Packets that may never leave, in a chain that stalls for want of replicas, must not keep the move from
    // ending: only the successor can copy to new ones.
    bool drained = held() == 0 || now - handover_->announced_at > 4 * Handover::kPatience;
    if (handover_->closed && drained && head->committed() == head->position()) {
      drop_held();
      head.reset();
      handover_.reset();
      replica.emplace(copy_, group_.member(node_.name)->since);
      assume_role(now);
    }
  }
  send_step(handover_ ? HandoverStep::kYielding : HandoverStep::kDone, group_.head);
}

void Stage::on_handover(const Link& from, const HandoverStep& message, Micros now) {
  if (!handover_ || message.stream.term != group_.term) return;
  if (handover_->part == Handover::kOldHead && &from == node_.peers.link(group_.head)) {
    handover_->announced_at = std::min(handover_->announced_at, now);
  } else if (handover_->part == Handover::kSuccessor && &from == node_.peers.link(group_.from)) {
    if (message.step == HandoverStep::kYielding) {
      handover_->speaks_until = now + node_.tuning.lease();
      return send_step(HandoverStep::kAnnounced, group_.from);
    }
    // The only holder of a lease from this node has given it up.
    copy_.promised_until = 0;
    release(now);
    assume_role(now);
  }
}

void Stage::notice_head(const Link& from, Stream stream, Micros now) {
  if (!handover_ || handover_->part != Handover::kBystander || stream.term != group_.term) return;
  if (&from != node_.peers.link(group_.head)) return;
  release(now);
  assume_role(now);
}

bool Stage::speaks(Micros now) const {
  return handover_ ? now < handover_->speaks_until : head && head->may_emit(now);
}

Micros Stage::deadline(Micros now) const {
  return std::min(head ? head->deadline(now) : kNever, hands_over() ? next_step_at_ : kNever);
}

}  // namespace flowkeel::chain
