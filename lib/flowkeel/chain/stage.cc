#include <flowkeel/chain/stage.hh>
#include <flowkeel/net/headers6.hh>

namespace flowkeel::chain {
namespace {

constexpr Direction kDirections[] = {Direction::kForward, Direction::kReverse};

}  // namespace

Stage::Stage(uint8_t number, const Context& context)
    : number_(number),
      node_(context),
      held_{HoldQueue(context.tuning.hold_limit), HoldQueue(context.tuning.hold_limit)} {
  copy_.state.set_mode(Partition::Mode::kDormant);
}

Stage::~Stage() {
  drop_packets();
  replica.reset();
}

void Stage::drop(const Packet& packet, Drop reason) {
  node_.drops.count(reason);
  node_.host.free_packet(packet);
}

void Stage::discard(std::vector<Packet>& packets, Drop reason) {
  for (const Packet& packet : packets) drop(packet, reason);
  packets.clear();
}

void Stage::drop_packets() {
  drop_held();
  for (auto& backlog : backlog_) {
    for (const Packet& packet : std::exchange(backlog, {})) drop(packet, Drop::kNotActive);
  }
}

void Stage::drop_held() {
  releasing_ = false;
  for (HoldQueue& queue : held_) {
    while (!queue.empty()) drop(queue.pop().packet, Drop::kStaleTerm);
  }
  if (!handover_) return;
  for (auto& packets : handover_->relayed) discard(packets, Drop::kStaleTerm);
  for (auto& packets : handover_->kept) discard(packets, Drop::kStaleTerm);
}

// A device has only so many buffers. Were they all held, the ack that releases them could not be received.
Packet Stage::for_holding(const Packet& packet, size_t ahead) {
  if (ahead < node_.tuning.hold_in_place || check_ip_lengths(packet.bytes()) != Drop::kNone) return packet;
  std::optional<Packet> copy = node_.host.make_packet(packet.bytes());
  if (!copy) return packet;
  node_.host.free_packet(packet);
  return *copy;
}

void Stage::keep(std::vector<Packet>& kept, const Packet& packet) {
  if (kept.size() == node_.tuning.hold_limit) return drop(packet, Drop::kHoldFull);
  kept.push_back(for_holding(packet, kept.size()));
}

// For input that this node does not run.
void Stage::divert(Direction direction) {
  Link* successor = group_.from == node_.name ? node_.peers.link(group_.head) : nullptr;
  for (const Packet& packet : running_) {
    if (handover_ && handover_->part == Handover::kSuccessor) {
      keep(handover_->kept[index(direction)], packet);
    } else if (successor != nullptr && packet.size <= UINT16_MAX) {
      successor->send_packet({{stream_, group_.term}, direction, 0, 0, PacketStart::Via::kFormerHead},
                             packet.bytes());
      node_.host.free_packet(packet);
    } else {
      drop(packet, Drop::kNotActive);
    }
  }
  running_.clear();
}

void Stage::take_input(size_t way, bool first) {
  std::deque<Packet>& backlog = backlog_[way];
  if (backlog.empty() && (!first || inbox[way].size() <= node_.tuning.turn)) return running_.swap(inbox[way]);
  for (const Packet& packet : inbox[way]) {
    if (backlog.size() < node_.tuning.hold_limit) {
      backlog.push_back(packet);
    } else {
      drop(packet, Drop::kQueueFull);
    }
  }
  inbox[way].clear();
  auto end = backlog.begin() + (first ? std::min(backlog.size(), node_.tuning.turn) : 0);
  running_.assign(backlog.begin(), end);
  backlog.erase(backlog.begin(), end);
}

bool Stage::work(bool first, Micros now) {
  bool worked = false;
  for (Direction direction : kDirections) {
    size_t way = index(direction);
    if (inbox[way].empty() && outbox[way].empty() && (!first || backlog_[way].empty())) continue;
    take_input(way, first);
    run(direction, now);
    worked = true;
  }
  return worked;
}

// A batch is one transaction: one record, one position, one ack.
void Stage::run(Direction direction, Micros now, const std::function<void()>* errand) {
  if (handover_ && !running_.empty()) handover_->quiet_ticks = 0;
  if (!head || (handover_ && handover_->closed)) divert(direction);
  if (!head) {
    for (auto& packets : outbox) discard(packets, Drop::kNotActive);
    return;
  }
  if (!head->has_room()) discard(running_, Drop::kLogFull);
  Position base = head->committed();
  Position before = head->position();
  Shared::Lock lock = head->begin(now);
  if (!running_.empty()) node_.host.run(number_, direction, running_);
  const size_t count = running_.size();
  packets_run += count;
  if (errand != nullptr && head->has_room() && !(handover_ && handover_->closed)) (*errand)();
  running_.clear();
  // A packet from a timer may rest on a shared write that another shard has logged, and not yet committed.
  if (copy_.shared != nullptr && copy_.shared->committed < copy_.shared->written) {
    for (const auto& packets : outbox) {
      if (std::ranges::count(packets, kUnstamped, &Packet::stamp) > 0) copy_.shared->state.depend(1);
    }
  }
  Stamp floor = head->end(now);
  lock = {};
  if (!node_.tuning.safeguards.read_stamps) {
    floor = head->position() == before ? 0 : kUnstamped;
    for (auto& packets : outbox) std::ranges::for_each(packets, [](Packet& packet) { packet.stamp = 0; });
  }
  // Packets that travel behind their log fill a frame anyway.
  head->pace(count >= node_.tuning.full_batch && limit(direction) != kNever, before, now);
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
  if (direction == Direction::kForward)
    return next && next == head->sole_replica() ? kNever : head->committed();
  return node_.tuning.safeguards.reverse_hold ? head->committed() : kNever;
}

void Stage::gate(Direction direction, Position base, Stamp floor, Micros now) {
  std::vector<Packet>& packets = outbox[index(direction)];
  if (packets.empty()) return;
  bool open = head->may_emit(now);
  was_closed_ = was_closed_ || !open;
  Position most = limit(direction);

  // The usual case: nothing is in flight, so no packet can have anything to wait for.
  const Onward& next = onward[index(direction)];
  if (open && head->committed() == head->position() && held_[index(direction)].empty() &&
      next.link == nullptr && next.queue->empty()) {
    return next.queue->swap(packets);
  }

  HoldQueue& queue = held_[index(direction)];
  const Position end = head->position();
  const Position inherited = head->inherited();
  auto needs_of = [=](const Packet& packet) {
    return std::max(std::min(base + std::max(packet.stamp, floor), end), inherited);
  };
  // Under a function that writes for every packet, that is all of them.
  size_t waiting = queue.push_waiting(packets, needs_of, most, node_.tuning.hold_in_place);
  for (const Packet& packet : std::span(packets).subspan(waiting))
    admit(direction, packet, needs_of(packet), open, most);
  packets.clear();
}

void Stage::admit(Direction direction, const Packet& packet, Position needs, bool open, Position limit) {
  HoldQueue& queue = held_[index(direction)];
  if (open && needs <= limit && (queue.empty() || !queue.holds_flow_of(packet))) {
    pass(direction, packet, needs);
  } else if (queue.size() == node_.tuning.hold_limit ||
             !queue.push(for_holding(packet, queue.size()), needs)) {
    drop(packet, Drop::kHoldFull);
  }
}

void Stage::pass(Direction direction, const Packet& packet, Position needs) {
  const Onward& next = onward[index(direction)];
  if (!head || next.link == nullptr) return append(*next.queue, packet);
  if (packet.size > UINT16_MAX) return drop(packet, Drop::kTooBig);
  bool rides = needs > head->committed() && direction == Direction::kForward;
  next.link->send_packet({head->stream(), direction, 0, rides ? needs : 0}, packet.bytes());
  node_.host.free_packet(packet);
}

void Stage::release(Micros now) {
  releasing_ = false;
  if (held() == 0) return;
  if (head && !head->may_emit(now)) {
    was_closed_ = true;
    return;
  }
  for (Direction direction : kDirections) {
    HoldQueue& queue = held_[index(direction)];
    Position most = limit(direction);
    const Onward& next = onward[index(direction)];
    size_t allowed = 2 * node_.tuning.turn;
    if (!head || next.link == nullptr) allowed -= queue.pop_safe(most, allowed, *next.queue);
    for (; allowed > 0 && !queue.empty() && queue.front().needs <= most; allowed--) {
      const HoldQueue::Held& first = queue.pop();
      pass(direction, first.packet, first.needs);
    }
    // Packets that waited only for the lease must not stay behind one that waits for the log.
    if (was_closed_ && allowed > 0) {
      std::vector<HoldQueue::Held> all;
      while (!queue.empty()) all.push_back(queue.pop());
      for (const HoldQueue::Held& one : all) {
        size_t before = queue.size();
        admit(direction, one.packet, one.needs, allowed > 0, most);
        if (queue.size() == before) allowed--;
      }
    }
    releasing_ = releasing_ || allowed == 0;
  }
  was_closed_ = was_closed_ && releasing_;
}

void Stage::receive(const PacketStart& start, const Packet& packet) {
  size_t way = index(start.direction);
  if (start.relayed == PacketStart::Via::kSpread) return inbox[way].push_back(packet);
  if (start.relayed != PacketStart::Via::kOnward) {
    bool waiting = handover_ && handover_->part == Handover::kSuccessor;
    if (waiting) return keep(handover_->relayed[way], packet);
    // Never relayed twice, so two nodes with different layouts cannot pass it back and forth.
    return head && !handover_ ? inbox[way].push_back(packet) : drop(packet, Drop::kNotActive);
  }
  bool follows = replica && replica->stream().term == start.stream.term;
  if (follows) return admit(start.direction, packet, start.needs, true, limit(start.direction));
  // Without `needs`, its state was committed before it was sent, whoever the head is by now.
  if (start.needs != 0) return drop(packet, Drop::kStaleTerm);
  onward[way].queue->push_back(packet);
}

}  // namespace flowkeel::chain
