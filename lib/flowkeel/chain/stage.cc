#include <flowkeel/chain/stage.hh>

namespace flowkeel::chain {
namespace {

constexpr Direction kDirections[] = {Direction::kForward, Direction::kReverse};

}  // namespace

Stage::Stage(uint8_t number, const Tuning& tuning, Host& host, DropCounters& drops)
    : number_(number),
      tuning_(tuning),
      host_(host),
      drops_(drops),
      held_{HoldQueue(tuning.hold_limit), HoldQueue(tuning.hold_limit)} {
  copy_.state.set_mode(Partition::Mode::kDormant);
}

Stage::~Stage() { drop_held(); }

std::string Stage::check_role(const Layout::Group& group, std::string_view self) const {
  if (group.head != self || group.fresh || (head && head->stream().term == group.term)) return {};
  if (replica && replica->promotable()) return {};
  return "function '" + group.function + "': this node has no copy of its state, so it cannot be promoted";
}

void Stage::take_role(const Layout::Group& group, std::string_view self, uint32_t min_replicas,
                      const Peers& peers, Micros now) {
  Stream stream{number_, 0, group.term};
  if (group.head == self) {
    if (!head || head->stream().term != group.term) {
      if (group.fresh) {
        drop_role();
      } else {
        drop_held();
        replica->prepare_promotion();
        replica.reset();
      }
      head.emplace(copy_, stream, tuning_, now);
    }
    head->set_members(group.members, min_replicas, peers, now);
  } else if (const Layout::Member* member = group.member(self)) {
    if (!replica || replica->since() != member->since) {
      drop_role();
      replica.emplace(copy_, member->since);
    }
    if (replica->stream().term != group.term) drop_held();
    replica->follow(stream, peers.link(group.head));
  } else {
    drop_role();
  }
}

void Stage::drop_role() {
  drop_held();
  head.reset();
  replica.reset();
  copy_.forget();
}

void Stage::drop(const Packet& packet, Drop reason) {
  drops_.count(reason);
  host_.free_packet(packet);
}

void Stage::discard(std::vector<Packet>& packets, Drop reason) {
  for (const Packet& packet : packets) drop(packet, reason);
  packets.clear();
}

void Stage::drop_held() {
  for (HoldQueue& queue : held_) {
    while (!queue.empty()) drop(queue.pop().packet, Drop::kStaleTerm);
  }
}

bool Stage::work(Micros now) {
  bool worked = false;
  for (Direction direction : kDirections) {
    if (inbox[index(direction)].empty() && outbox[index(direction)].empty()) continue;
    run(direction, now);
    worked = true;
  }
  return worked;
}

// A batch is one transaction: one record, one position, one ack.
void Stage::run(Direction direction, Micros now) {
  running_.swap(inbox[index(direction)]);
  if (!head) {
    discard(running_, Drop::kNotActive);
    for (auto& packets : outbox) discard(packets, Drop::kNotActive);
    return;
  }
  if (!head->has_room()) discard(running_, Drop::kLogFull);
  head->begin(now);
  Position base = head->committed();
  copy_.state.take_stamp();
  if (!running_.empty()) host_.run(number_, direction, running_);
  running_.clear();
  Stamp floor = copy_.state.take_stamp();
  Position before = head->position();
  head->end(now);
  if (!tuning_.safeguards.read_stamps) {
    floor = head->position() == before ? 0 : kUnstamped;
    for (auto& packets : outbox) std::ranges::for_each(packets, [](Packet& packet) { packet.stamp = 0; });
  }
  // The log goes first, so that it is in the frame ahead of the packets that need it.
  head->send(now);
  release(now);
  for (Direction way : kDirections) gate(way, base, floor, now);
}

// How much of the log a packet may depend on and still go.
Position Stage::limit(Direction direction) const {
  if (!head) return replica ? replica->position() : 0;
  // When the next hop is the only replica, the packet waits there, for a log that travels ahead of it.
  Link* next = onward[index(direction)].link;
  if (direction == Direction::kForward) return next && next == head->sole_replica() ? kNever : head->committed();
  return tuning_.safeguards.reverse_hold ? head->committed() : kNever;
}

void Stage::gate(Direction direction, Position base, Stamp floor, Micros now) {
  std::vector<Packet>& packets = outbox[index(direction)];
  if (packets.empty()) return;
  bool open = head->may_emit(now);
  was_closed_ = was_closed_ || !open;
  Position most = limit(direction);

  // The usual case: nothing is in flight, so no packet can have anything to wait for.
  std::vector<Packet>* queue = onward[index(direction)].queue;
  if (open && head->committed() == head->position() && held_[index(direction)].empty() && queue != nullptr &&
      queue->empty()) {
    return queue->swap(packets);
  }

  for (const Packet& packet : packets) {
    Position needs = std::min(base + std::max(packet.stamp, floor), head->position());
    admit(direction, packet, std::max(needs, head->inherited()), open, most);
  }
  packets.clear();
}

void Stage::admit(Direction direction, const Packet& packet, Position needs, bool open, Position limit) {
  HoldQueue& queue = held_[index(direction)];
  if (open && needs <= limit && (queue.empty() || !queue.holds_flow_of(packet))) {
    pass(direction, packet, needs);
  } else if (!queue.push(packet, needs)) {
    drop(packet, Drop::kHoldFull);
  }
}

void Stage::pass(Direction direction, const Packet& packet, Position needs) {
  const Onward& next = onward[index(direction)];
  if (next.queue != nullptr) return next.queue->push_back(packet);
  // Only a head relays: what reaches another node for a function that it does not run was sent by an old layout.
  if (!head || next.link == nullptr) return drop(packet, Drop::kNotActive);
  if (packet.size > UINT16_MAX) return drop(packet, Drop::kTooBig);
  bool rides = needs > head->committed() && direction == Direction::kForward;
  next.link->send_packet({head->stream(), direction, 0, rides ? needs : 0}, packet.bytes());
  host_.free_packet(packet);
}

void Stage::release(Micros now) {
  if (held() == 0) return;
  if (head && !head->may_emit(now)) {
    was_closed_ = true;
    return;
  }
  for (Direction direction : kDirections) {
    HoldQueue& queue = held_[index(direction)];
    Position most = limit(direction);
    while (!queue.empty() && queue.front().needs <= most) {
      HoldQueue::Held first = queue.pop();
      pass(direction, first.packet, first.needs);
    }
    if (!was_closed_ || queue.empty()) continue;
    // Packets that waited only for the lease must not stay behind one that waits for the log.
    std::vector<HoldQueue::Held> all;
    while (!queue.empty()) all.push_back(queue.pop());
    for (const HoldQueue::Held& one : all) admit(direction, one.packet, one.needs, true, most);
  }
  was_closed_ = false;
}

void Stage::receive(const PacketStart& start, const Packet& packet) {
  bool follows = replica && replica->stream().term == start.stream.term;
  if (follows) return admit(start.direction, packet, start.needs, true, limit(start.direction));
  // Without `needs`, its state was committed before it was sent, whoever the head is by now.
  std::vector<Packet>* queue = onward[index(start.direction)].queue;
  if (start.needs != 0) return drop(packet, Drop::kStaleTerm);
  if (queue == nullptr) return drop(packet, Drop::kNotActive);
  queue->push_back(packet);
}

}  // namespace flowkeel::chain
