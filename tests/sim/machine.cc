#include "tests/sim/machine.hh"

#include <flowkeel/functions/function.hh>
#include <flowkeel/net/sharding.hh>

namespace flowkeel::sim {

Machine::Machine(World& world, chain::Settings settings, size_t number)
    : world_(world),
      number_(number),
      offset_(world.dice.between(0, Micros{48} * 3600 * 1'000'000)),
      drift_(world.dice.between(0, 20'000)),
      settings_(std::move(settings)) {
  settings_.name = "n" + std::to_string(number);
  settings_.fabric.incarnation = world.dice.next();
  settings_.fabric.address = {{2, 0, 0, 0, 3, static_cast<uint8_t>(number)}, Ipv4::of(0xc6120301 + number)};
  for (size_t i = 0; i < settings_.shards; i++) threads_.emplace_back(*this, i);
}

std::vector<chain::Host*> Machine::hosts() {
  std::vector<chain::Host*> all(threads_.size());
  for (Thread& thread : threads_) all[thread.shard] = &thread;
  return all;
}

chain::Layout::Node Machine::identity() const {
  return {settings_.name, settings_.fabric.incarnation, settings_.fabric.address};
}

Micros Machine::clock() const { return offset_ + world_.now() * (990'000 + drift_) / 1'000'000; }

Micros Machine::until(Micros deadline) const {
  Micros wait = std::max(deadline, clock()) - clock();
  return wait + wait / 64 + 1;
}

bool Machine::paused() const {
  return std::ranges::any_of(threads_, [&](const Thread& one) { return world_.now() < one.paused_until; });
}

void Machine::after(Micros delay, std::function<void()> action) {
  world_.after(delay, [weak = weak_from_this(), action = std::move(action)] {
    if (auto alive = weak.lock(); alive && !alive->halted_) action();
  });
}

void Machine::stop_and(std::function<void()> action) {
  if (paused()) return after(1'000, [this, action = std::move(action)] { stop_and(action); });
  if (at_work()) {
    stopping_++;
    return after(40, [this, action = std::move(action)] {
      stopping_--;
      stop_and(action);
    });
  }
  action();
  if (deadline() != chain::kNever) coordinate_after(until(deadline()));
}

void Machine::coordinate_after(Micros delay) {
  Micros at = world_.now() + delay;
  if (at >= coordinate_at_) return;
  coordinate_at_ = at;
  after(delay, [this, at] {
    if (coordinate_at_ != at) return;
    coordinate_at_ = chain::kNever;
    stop_and([this] { coordinate(); });
  });
}

void Machine::pause(Micros duration, bool all_shards) {
  size_t chosen = world_.dice.next() % threads_.size();
  for (Thread& thread : threads_) {
    if (all_shards || thread.shard == chosen) thread.paused_until = world_.now() + duration;
  }
}

void Machine::take_packet(chain::Side side, const Buffer& packet) {
  Direction direction = side == chain::Side::kInside ? Direction::kForward : Direction::kReverse;
  Thread& thread = threads_[Sharding(threads_.size()).of_packet(packet, direction)];
  thread.post([this, &thread, side, packet] { from_side(thread, side, packet); });
}

void Machine::take_frame(const Buffer& frame) {
  size_t shard = chain::Framing::shard_of(frame) % threads_.size();
  threads_[shard].post([this, shard, frame] { station(shard).from_fabric(frame, clock()); });
}

chain::Packet Machine::copy(Bytes bytes) {
  auto owned = std::make_unique<Buffer>(bytes.begin(), bytes.end());
  Buffer* buffer = owned.get();
  packets_.emplace(buffer, std::move(owned));
  return {buffer, buffer->data(), static_cast<uint32_t>(buffer->size()), 0};
}

void Machine::Thread::post(std::function<void()> input) {
  posted.push_back(std::move(input));
  wake();
}

void Machine::Thread::schedule(Micros delay) {
  if (std::exchange(scheduled, true)) return;
  machine.after(machine.world_.dice.between(0, delay), [this] { machine.give_turn(*this); });
}

void Machine::Thread::run_posted() {
  Micros now = machine.world_.now();
  if (now < paused_until) return machine.after(paused_until - now, [this] { machine.give_turn(*this); });
  scheduled = false;
  chain::Station& own = machine.station(shard);
  taken = std::exchange(posted, {});
  for (size_t i = 0; i < taken.size();) {
    taken[i]();
    if (++i % kBatch == 0) own.work(machine.clock());
  }
  own.work(machine.clock());
}

// Keeps a tick scheduled for the shard's deadline.
void Machine::Thread::finish(Micros now) {
  machine.flush(*this);
  chain::Station& own = machine.station(shard);
  Micros wait = machine.until(own.deadline(now));
  Micros at = machine.world_.now() + wait;
  if (!own.admitted() || at >= tick_at) return;
  tick_at = at;
  machine.after(wait, [this, at, &own] {
    if (tick_at != at) return;
    post([this, &own] {
      tick_at = chain::kNever;
      own.tick(machine.clock());
    });
  });
}

void Machine::Thread::emit(chain::Side side, std::span<chain::Packet> packets) {
  for (const chain::Packet& packet : packets) {
    machine.emit(*this, side, *static_cast<Buffer*>(packet.handle));
    free_packet(packet);
  }
}

std::optional<chain::Packet> Machine::Thread::make_packet(Bytes bytes) {
  if (machine.out_of_buffers()) return std::nullopt;
  return machine.copy(bytes);
}

}  // namespace flowkeel::sim
