#include "tests/sim/rollback/server.hh"

#include "tests/sim/functions.hh"

namespace flowkeel::sim::recovery {

Server::Server(World& world, const Design& design, History& history, Watcher& watcher, size_t number)
    : Machine(world, design.settings, number),
      design_(design),
      history_(history),
      watcher_(watcher),
      node_(settings_, design.tuning, hosts()),
      race_(
          node_.master(), history, [this](bool must) { preempt(must); }, world.dice.next()) {
  if (design.takes_turns) node_.master().take_turns();
  node_.witnesses = {[this](Bytes packet) { watcher_.suppressed(packet); },
                     [this](Bytes packet) { watcher_.quarantined(packet); }};
  for (size_t shard = 0; shard < settings_.shards; shard++) {
    Part& part = parts_.emplace_back(100 + shard);
    Partition& state = node_.master().shard(shard).state();
    nat::Behaviour behaviour;
    behaviour.ports = {1024, 1151};
    behaviour.timeouts.udp = design.nat_timeout;
    declare_nat(part.nat, state, behaviour, settings_.shards, design.nat_capacity, world.dice.next());
    declare_monitor(part.meter, state, world.dice.next());
    state.add("value", part.value);
    state.add("serial", part.serial);
  }
}

void Server::perform(size_t bytes) {
  Buffer argument(bytes, static_cast<uint8_t>(world_.dice.next()));
  threads_[0].post([this, argument] { node_.master().perform(race_, argument, clock()); });
}

void Server::stray() {
  if (halted_ || node_.master().phase() != Phase::kServing) return;
  if (world_.dice.percent(70)) return race_.stray();
  Thread& thread = threads_[world_.dice.next() % threads_.size()];
  thread.post([this, &value = parts_[thread.shard].value] {
    value.set(history_.extend(value.peek(), world_.dice.next()));
  });
}

bool Server::counts_agree(size_t shard) const {
  return parts_[shard].meter.packets.peek() == parts_[shard].serial.peek();
}

void Server::run(Thread& thread, size_t, Direction direction, std::span<chain::Packet> packets) {
  Part& part = parts_[thread.shard];
  rollback::MasterShard& master = node_.master().shard(thread.shard);
  part.batch.assign(packets.size(), {});
  for (size_t i = 0; i < packets.size(); i++) {
    part.batch[i].ip = static_cast<Buffer*>(packets[i].handle)->data();
    part.batch[i].size = packets[i].size;
  }
  part.meter.process(direction, part.batch);
  part.nat->process(index(direction), part.batch);
  uint64_t tables = master.state().hash();
  for (size_t i = 0; i < packets.size(); i++) {
    mark(thread.shard, part.batch[i], tables);
    if (!load<Label>(part.batch[i].ip + Label::kAt).is_dropped())
      master.output(direction == Direction::kForward ? chain::Side::kOutside : chain::Side::kInside,
                    packets[i].bytes());
    thread.free_packet(packets[i]);
  }
  if (current_journal->phase() == Journal::Phase::kFinishing) watcher_.lost_pals();
}

void Server::mark(size_t shard, Work& work, uint64_t tables) {
  Part& part = parts_[shard];
  auto label = load<Label>(work.ip + Label::kAt);
  bool live = current_journal->phase() == Journal::Phase::kRecording;
  if (label.poison != 0 && live && watcher_.poisoned(*this, label.number)) throw Poisoned{};
  race_.process(label);
  part.serial.add();
  label.serial = part.serial.get();
  label.tables = tables;
  label.time = part.value.partition().now();
  label.refused = work.drop != Drop::kNone;
  part.value.set(history_.extend(part.value.get(), hash_key(label, load<uint32_t>(work.ip + ip::kSize))));
  label.own = part.value.get();
  store(work.ip + Label::kAt, label);
}

void Server::emit(Thread& thread, chain::Side side, const Buffer& packet) {
  chain::Side from = side == chain::Side::kInside ? chain::Side::kOutside : chain::Side::kInside;
  watcher_.released({node_.logger()->pairing().since, thread.shard, from}, packet);
}

void Server::from_side(Thread& thread, chain::Side side, const Buffer& packet) {
  const rollback::Logger* logger = node_.logger();
  uint64_t before = logger != nullptr ? logger->shard(thread.shard).input().logged() : 0;
  Machine::from_side(thread, side, packet);
  if (logger != nullptr && logger->shard(thread.shard).input().logged() != before)
    watcher_.logged({logger->pairing().since, thread.shard, side}, packet);
}

// As in a router, frames wait for the end of the work, and are lost if that never comes.
void Server::send_frame(Thread& thread, Bytes frame) {
  parts_[thread.shard].frames.emplace_back(frame.begin(), frame.end());
}

void Server::flush(Thread& thread) {
  for (const Buffer& frame : std::exchange(parts_[thread.shard].frames, {}))
    Machine::send_frame(thread, frame);
}

// A logger that has no buffer drops the packet, as any router would.
bool Server::out_of_buffers() {
  return short_of_buffers && node_.logger() == nullptr && world_.dice.percent(20);
}

void Server::work(Thread& thread) {
  try {
    thread.run_posted();
  } catch (const Poisoned&) {
    halted_ = true;
    current_journal = nullptr;
    current_shard = 0;
  }
}

void Server::give_turn(Thread& thread) {
  Part& part = parts_[thread.shard];
  if (part.at_work) {
    part.wants_turn = true;
    return;
  }
  if (stopping_ > 0) return after(40, [this, &thread] { give_turn(thread); });
  if (design_.preemption == 0 || node_.master().phase() != Phase::kServing) return work(thread);
  if (!part.fiber) {
    auto body = [this, &thread, &part] {
      for (;; part.fiber->yield()) {
        work(thread);
        part.at_work = false;
      }
    };
    part.fiber.emplace(body, 256 << 10);
  }
  part.at_work = true;
  resume(thread);
}

void Server::resume(Thread& thread) {
  Part& part = parts_[thread.shard];
  on_fiber_ = &thread;
  part.fiber->resume();
  on_fiber_ = nullptr;
  if (!part.at_work && std::exchange(part.wants_turn, false))
    after(0, [this, &thread] { give_turn(thread); });
}

void Server::preempt(bool must) {
  Dice& dice = world_.dice;
  if (on_fiber_ == nullptr) {
    // This may be a replay's fiber, which an exception could not leave.
    if (!must) return;
    std::puts("a shard waits for a lock, and no other can run");
    std::exit(1);
  }
  if (!must && !dice.percent(design_.preemption)) return;
  Thread& thread = *on_fiber_;
  Micros delay = must ? dice.between(20, 200) : dice.between(1, dice.percent(10) ? 2'000 : 100);
  after(delay, [this, &thread] { resume(thread); });
  Journal* journal = std::exchange(current_journal, nullptr);
  unsigned shard = std::exchange(current_shard, 0);
  parts_[thread.shard].fiber->yield();
  current_journal = journal;
  current_shard = shard;
}

}  // namespace flowkeel::sim::recovery
