#include <flowkeel/chain/node.hh>

namespace flowkeel::chain {
namespace {

constexpr Side kSides[] = {Side::kInside, Side::kOutside};
// Functions that turn packets round can bounce them between each other for ever.
constexpr size_t kMostPasses = 4 * kMostFunctions;

}  // namespace

Node::Node(Settings settings, Host& host)
    : settings_(std::move(settings)),
      host_(host),
      framing_(settings_.fabric, host),
      peers_(framing_, settings_.tuning) {
  for (size_t i = 0; i < settings_.functions.size(); i++) {
    stages_.push_back(
        std::make_unique<Stage>(i, Stage::Context{settings_.name, settings_.tuning, peers_, host_, drops_}));
  }
}

std::string Node::set_layout(const Layout& layout, Micros now) {
  if (std::string fault = layout.check(settings_.functions); !fault.empty()) return fault;
  if (layout.epoch == epoch()) return {};
  if (layout.epoch < epoch() && settings_.tuning.safeguards.epochs) {
    return "epoch " + std::to_string(layout.epoch) + " is older than this node's, " + std::to_string(epoch());
  }
  const Layout::Node* self = layout.node(settings_.name);
  if (self == nullptr || self->incarnation != settings_.fabric.incarnation) {
    leave(layout.epoch, now);
    return {};
  }
  for (size_t i = 0; i < stages_.size(); i++) {
    if (std::string fault = stages_[i]->check_role(layout.groups[i]); !fault.empty()) return fault;
  }

  framing_.epoch = layout.epoch;
  admitted_ = true;
  peers_.update(layout.nodes, now);
  for (size_t i = 0; i < stages_.size(); i++) {
    stages_[i]->take_role(layout.groups[i], layout.min_replicas, now);
  }
  route(layout);
  // They tell the peers that this node routes by the new layout.
  peers_.send_heartbeats(now);
  work(now);
  return {};
}

void Node::leave(Epoch epoch, Micros now) {
  framing_.epoch = epoch;
  admitted_ = false;
  for (const auto& stage : stages_) stage->leave();
  peers_.update({}, now);
  update_sides(now);
}

void Node::drop_packets() {
  for (const auto& stage : stages_) stage->drop_held();
}

void Node::route(const Layout& layout) {
  auto towards = [&](size_t next, Direction direction, Side exit) -> Stage::Onward {
    if (next >= stages_.size()) return {&leaving_[static_cast<size_t>(exit)], nullptr};
    return {&stages_[next]->inbox[index(direction)], peers_.link(layout.groups[next].head)};
  };
  for (size_t i = 0; i < stages_.size(); i++) {
    stages_[i]->onward = {towards(i + 1, Direction::kForward, Side::kOutside),
                          towards(i - 1, Direction::kReverse, Side::kInside)};
  }
}

void Node::work(Micros now) {
  // An effect may lead back here, through a loop in the graph. The outer call picks that input up.
  if (std::exchange(working_, true)) return;
  for (const auto& stage : stages_) {
    if (stage->replica) stage->replica->send_ack();
    if (stage->head) stage->head->send(now);
    stage->release(now);
  }
  update_sides(now);

  bool busy = true;
  for (size_t pass = 0; busy && pass < kMostPasses; pass++) {
    busy = false;
    for (const auto& stage : stages_) busy = stage->work(now) || busy;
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
}

void Node::tick(Micros now) {
  if (now >= next_beat_) {
    next_beat_ = now + settings_.tuning.heartbeat();
    peers_.send_heartbeats(now);
    for (const auto& stage : stages_) {
      if (stage->head) stage->head->beat(now);
    }
  }
  for (const auto& stage : stages_) stage->tick_handover(now);
  if (peers_.detect(now)) report_silent();
  work(now);
}

Micros Node::deadline(Micros now) const {
  Micros soonest = std::min(next_beat_, peers_.deadline());
  for (const auto& stage : stages_) soonest = std::min(soonest, stage->deadline(now));
  return soonest;
}

void Node::start_audit(uint32_t id, Micros now) {
  for (const auto& stage : stages_) {
    if (stage->head) stage->head->start_audit(id);
  }
  work(now);
}

// A side is taken with the first lease, and given up only with the role: a lapse is usually short.
void Node::update_sides(Micros now) {
  for (Side side : kSides) {
    bool& owned = owns_[static_cast<size_t>(side)];
    const Stage& stage = edge(side);
    bool has_role =
        stage.handover() ? stage.handover()->part == Handover::kSuccessor : stage.head.has_value();
    if (owned ? has_role : !stage.speaks(now)) continue;
    owned = !owned;
    Event change = event(Event::Kind::kSide);
    change.side = side;
    change.active = owned;
    host_.report(change);
  }
}

void Node::report_silent() {
  Event suspect = event(Event::Kind::kSuspect);
  for (const auto& peer : peers_.all()) {
    (peer->silent ? suspect.silent : suspect.heard).push_back(peer->link.peer().name);
  }
  host_.report(suspect);
}

Event Node::event(Event::Kind kind) const {
  Event made;
  made.kind = kind;
  made.epoch = epoch();
  return made;
}

}  // namespace flowkeel::chain
