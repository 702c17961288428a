// The part of Stage that takes part in planned moves. handover.hh describes them.
#include <flowkeel/chain/stage.hh>

namespace flowkeel::chain {

void Stage::send_step(HandoverStep::Step step, const std::string& to) {
  node_.peers.link(to)->send_control(HandoverStep{{stream_, group_.term}, step});
}

bool Stage::hands_over() const {
  return group_.from == node_.name && (handover_ || (replica && !replica->following()));
}

bool Stage::input_has_ceased(Micros now) {
  if (handover_->announced_at == kNever) return false;
  if (now - handover_->ticked_at >= Handover::kStep) {
    handover_->ticked_at = now;
    handover_->quiet_ticks = node_.peers.all_at(group_.term) ? handover_->quiet_ticks + 1 : 0;
  }
  return handover_->quiet_ticks > Handover::kQuietTicks ||
         now - handover_->announced_at > Handover::kPatience;
}

bool Stage::drained(Micros now) {
  // The successor starts at once, so any lease that an earlier head has from this node must be over.
  if (!handover_->closed || now < copy_.promised_until) return false;
  Shared::Lock lock = head->begin(now);
  head->end(now);
  // Packets that may never leave, in a chain that stalls for want of replicas, must not keep the move from
  // ending: only the successor can copy to new ones.
  bool empty = (held() == 0 && !unfinished()) || now - handover_->announced_at > 4 * Handover::kPatience;
  return empty && head->committed() == head->position();
}

void Stage::step_down(Micros now) {
  drop_held();
  head.reset();
  handover_.reset();
  replica.emplace(copy_, group_.member(node_.name)->since, node_.host);
  assume_role(now);
}

void Stage::tell_successor() {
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
    handover_->over = true;
    node_.host.wake_node();
  }
}

void Stage::notice_head(const Link& from, Stream stream) {
  if (!handover_ || handover_->part != Handover::kBystander || stream.term != group_.term) return;
  if (&from != node_.peers.link(group_.head)) return;
  handover_->over = true;
  node_.host.wake_node();
}

void Stage::finish_move(Micros now) {
  // The only holder of a lease from the successor has given it up.
  if (handover_->part == Handover::kSuccessor) copy_.promised_until = 0;
  do {
    release(now);
  } while (releasing_);
  assume_role(now);
}

}  // namespace flowkeel::chain
