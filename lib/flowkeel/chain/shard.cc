#include <flowkeel/chain/shard.hh>

namespace flowkeel::chain {
namespace {

// Functions that turn packets round can bounce them between each other for ever.
constexpr size_t kMostPasses = 4 * kMostFunctions;

}  // namespace

Shard::Shard(const Settings& settings, uint8_t number, Host& host) : Station(settings, number, host) {
  for (size_t i = 0; i < settings.functions.size(); i++) {
    stages_.push_back(
        std::make_unique<Stage>(i, Stage::Context{settings.name, settings.tuning, peers_, host, drops_}));
    stages_[i]->copy().shard = number;
    stages_[i]->copy().shards = settings.shards;
    path_.push_back(stages_[i].get());
  }
}

void Shard::take_layout(const Layout& layout, Micros now) {
  empty_forks();
  forks_.clear();
  set_members(layout.epoch, layout.nodes, now);
  std::vector<Stage*> former = std::exchange(path_, {});
  streams_ = {};
  for (size_t i = 0; i < layout.groups.size(); i++) {
    path_.push_back(stages_[settings_.index_of(layout.groups[i].function)].get());
    streams_[layout.stream(i)] = path_.back();
  }
  for (Stage* stage : former) {
    if (std::ranges::find(path_, stage) == path_.end()) stage->leave();
  }
  auto towards = [&](size_t next, Direction direction, Side exit) -> Stage::Onward {
    if (next >= path_.size()) return {&leaving_[static_cast<size_t>(exit)], nullptr};
    return way_into(layout, next, direction);
  };
  for (size_t i = 0; i < path_.size(); i++) {
    path_[i]->take_role(layout.groups[i], layout.stream(i), layout.min_replicas, now);
    const auto [first, instances] = layout.instances_around(i);
    path_[i]->onward = {towards(first + instances.size(), Direction::kForward, Side::kOutside),
                        towards(first - 1, Direction::kReverse, Side::kInside)};
  }
  // They tell the peers that this node routes by the new layout.
  peers_.send_heartbeats(now);
}

Stage::Onward Shard::way_into(const Layout& layout, size_t group, Direction direction) {
  const auto [first, instances] = layout.instances_around(group);
  if (instances.size() == 1)
    return {&path_[group]->inbox[index(direction)], peers_.link(layout.groups[group].head)};
  Fork& fork = forks_.contains(first) ? forks_.at(first)
                                      : forks_.emplace(first, Fork{Spread(instances)}).first->second;
  for (size_t i = first + fork.branches.size(); i < first + instances.size(); i++) {
    const Stream stream{static_cast<uint8_t>(layout.stream(i)), layout.groups[i].term};
    fork.branches.push_back({path_[i], peers_.link(layout.groups[i].head), stream});
  }
  return {&fork.inbox[index(direction)], nullptr};
}

bool Shard::empty_forks() {
  bool any = false;
  for (auto& [first, fork] : forks_) {
    for (const Direction direction : {Direction::kForward, Direction::kReverse}) {
      for (const Packet& packet : fork.inbox[index(direction)]) {
        any = true;
        const Fork::Branch& branch = fork.branches[fork.spread.choose(packet.bytes(), direction)];
        if (branch.link == nullptr) {
          append(branch.stage->inbox[index(direction)], packet);
          continue;
        }
        packet.size > UINT16_MAX
            ? drops_.count(Drop::kTooBig)
            : branch.link->send_packet({branch.stream, direction, 0, 0, PacketStart::Via::kSpread},
                                       packet.bytes());
        host_.free_packet(packet);
      }
      fork.inbox[index(direction)].clear();
    }
  }
  return any;
}

void Shard::transact(size_t function, const std::function<void()>& errand, Micros now) {
  if (std::exchange(working_, true)) return;
  stages_[function]->transact(errand, now);
  working_ = false;
  work(now);
}

void Shard::leave(Epoch epoch, Micros now) {
  empty_forks();
  forks_.clear();
  for (const auto& stage : stages_) stage->leave();
  set_members(epoch, {}, now);
}

void Shard::work(Micros now) {
  // An effect may lead back here, through a loop in the graph. The outer call picks that input up.
  if (std::exchange(working_, true)) return;
  for (const auto& stage : stages_) {
    if (stage->replica) stage->replica->work();
    if (stage->head) stage->head->send(now);
    stage->release(now);
  }
  if (number_ == 0) update_sides(now);

  bool busy = true;
  for (size_t pass = 0; busy && pass < kMostPasses; pass++) {
    busy = false;
    for (const auto& stage : stages_) busy = stage->work(pass == 0, now) || busy;
    busy = empty_forks() || busy;
    for (Side side : kSides) {
      std::vector<Packet>& packets = leaving_[static_cast<size_t>(side)];
      if (packets.empty()) continue;
      host_.emit(side, packets);
      packets.clear();
    }
  }
  for (size_t i = 0; busy && i < stages_.size(); i++) {
    for (auto& packets : stages_[i]->inbox) stages_[i]->discard(packets, Drop::kLoop);
  }
  peers_.flush();
  working_ = false;
  host_.finish(now);
  auto gathers = [](const auto& stage) { return stage->head && stage->head->gathering(); };
  if (unfinished()) {
    host_.wake();
  } else if (std::ranges::any_of(stages_, gathers)) {
    host_.wake_if_idle();
  }
}

bool Shard::unfinished() const {
  return std::ranges::any_of(stages_, [](const auto& stage) { return stage->unfinished(); });
}

void Shard::beat(Micros now) {
  for (const auto& stage : stages_) {
    if (stage->head && stage->head->beat(now)) host_.wake_node();
  }
}

Micros Shard::deadline(Micros now) const {
  Micros soonest = Station::deadline(now);
  for (const auto& stage : stages_) {
    if (stage->head) soonest = std::min(soonest, stage->head->deadline(now));
  }
  return soonest;
}

// A side is taken with the first lease, and given up only with the role: a lapse is usually short.
void Shard::update_sides(Micros now) {
  for (Side side : kSides) {
    const Stage& stage = edge(side);
    bool has_role =
        stage.handover() ? stage.handover()->part == Handover::kSuccessor : stage.head.has_value();
    set_owned(side, owns(side) ? has_role : stage.speaks_until(now) != 0);
  }
}

}  // namespace flowkeel::chain
