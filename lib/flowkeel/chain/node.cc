#include <flowkeel/chain/node.hh>

namespace flowkeel::chain {

Node::Node(Settings settings, std::span<Host* const> hosts)
    : settings_(std::move(settings)), shared_(settings_.functions.size()) {
  for (size_t i = 0; i < settings_.shards; i++)
    shards_.push_back(std::make_unique<Shard>(settings_, i, *hosts[i]));
}

std::vector<Stage*> Node::stages(size_t function) const {
  std::vector<Stage*> all;
  all.reserve(shards_.size());
  for (const auto& shard : shards_) all.push_back(shard->stages_[function].get());
  return all;
}

Partition& Node::shared_state(size_t function) {
  if (shards_.size() == 1) return state(function, 0);
  if (!shared_[function]) {
    shared_[function] = std::make_unique<Shared>();
    shared_[function]->forget();
    for (Stage* stage : stages(function)) stage->copy().shared = shared_[function].get();
  }
  return shared_[function]->state;
}

std::recursive_mutex* Node::shared_mutex(size_t function) {
  return shared_[function] ? &shared_[function]->mutex : nullptr;
}

std::string Node::set_layout(const Layout& layout, Micros now) {
  if (std::string fault = layout.check(settings_.functions); !fault.empty()) return fault;
  if (layout.epoch == epoch()) return {};
  if (std::string fault = layout.check_age(epoch()); !fault.empty() && settings_.tuning.safeguards.epochs)
    return fault;
  if (!layout.admits(settings_.name, settings_.fabric.incarnation)) {
    leave(layout.epoch, now);
  } else {
    for (size_t i = 0; i < layout.groups.size(); i++) {
      for (const Stage* stage : stages(settings_.index_of(layout.groups[i].function))) {
        if (std::string fault = stage->check_role(layout.groups[i], layout.stream(i)); !fault.empty())
          return fault;
      }
    }
    for (const auto& shard : shards_) shard->take_layout(layout, now);
  }
  coordinate(now);
  return {};
}

void Node::leave(Epoch epoch, Micros now) {
  for (const auto& shard : shards_) shard->leave(epoch, now);
}

void Node::start_audit(uint32_t id, Micros now) {
  for (size_t i = 0; i < settings_.functions.size(); i++) {
    for (Stage* stage : stages(i)) {
      if (stage->head) stage->head->start_audit(id);
    }
  }
  coordinate(now);
}

void Node::drop_packets() {
  for (size_t i = 0; i < settings_.functions.size(); i++) {
    for (Stage* stage : stages(i)) stage->drop_packets();
  }
}

void Node::coordinate(Micros now) {
  for (const auto& shard : shards_) {
    // As good as the layout of that epoch, which may be unable to get here.
    if (shard->evicted_in() > epoch()) leave(shard->evicted_in(), now);
  }
  deadline_ = kNever;
  for (size_t i = 0; i < settings_.functions.size(); i++) {
    advance_move(i, now);
    tend_followers(i, now);
  }
  for (const auto& shard : shards_) shard->work(now);
}

void Node::advance_move(size_t function, Micros now) {
  std::vector<Stage*> all = stages(function);
  if (std::ranges::any_of(all,
                          [](const Stage* stage) { return stage->handover() && stage->handover()->over; })) {
    for (Stage* stage : all) stage->finish_move(now);
  }
  if (std::ranges::none_of(all, &Stage::hands_over)) return;
  // Every stage must have its turn, so these cannot stop at the first that says no.
  auto every = [&](bool (Stage::*step)(Micros)) {
    return std::ranges::count_if(all, [&](Stage* stage) { return (stage->*step)(now); }) == std::ssize(all);
  };
  if (all[0]->handover() && every(&Stage::input_has_ceased)) {
    for (Stage* stage : all) stage->close();
  }
  if (all[0]->handover() && every(&Stage::drained)) {
    for (Stage* stage : all) stage->step_down(now);
  }
  for (Stage* stage : all) stage->tell_successor();
  deadline_ = now + Handover::kStep;
}

void Node::tend_followers(size_t function, Micros now) {
  std::vector<Stage*> all = stages(function);
  if (!all[0]->head) return;
  Head& first = *all[0]->head;
  for (size_t i = 0; i < first.followers().size(); i++) {
    // All shards start a copy between the same two linked records.
    if (std::ranges::any_of(all,
                            [&](const Stage* stage) { return stage->head->followers()[i].needs_copy; })) {
      copies_started_++;
      for (Stage* stage : all) stage->head->start_copy(i, copies_started_, now);
    }
    if (!follower_synced(function, i) || !first.mark_reported(i)) continue;
    Event news(Event::Kind::kSynced, epoch());
    news.function = settings_.functions[function];
    news.member = first.followers()[i].link->peer().name;
    news.term = first.stream().term;
    news.since = first.followers()[i].since;
    shards_[0]->host_.report(news);
  }
}

bool Node::follower_synced(size_t function, size_t follower) const {
  return std::ranges::all_of(shards_, [&](const auto& shard) {
    const Head::Follower& one = shard->stage(function).head->followers()[follower];
    return one.synced && one.fault == Fault::kNone;
  });
}

bool Node::replica_synced(size_t function) const {
  const std::optional<Replica>& first = shards_[0]->stage(function).replica;
  return first && std::ranges::all_of(shards_, [&](const auto& shard) {
           const Replica& replica = *shard->stage(function).replica;
           return replica.synced() && replica.attempt() == first->attempt();
         });
}

Partition::Audit Node::audit(size_t function) const {
  Partition::Audit total{shards_[0]->stage(function).copy().state.audit().id, true, 0};
  auto add = [&](const Partition::Audit& part) {
    total.done = total.done && part.done && part.id == total.id;
    total.hash = hash_key(part.hash, total.hash);
  };
  for (const auto& shard : shards_) add(shard->stage(function).copy().state.audit());
  if (shared_[function]) add(shared_[function]->state.audit());
  return total;
}

}  // namespace flowkeel::chain
