#include "tests/sim/server.hh"

#include <flowkeel/net/sharding.hh>

namespace flowkeel::sim {

Server::Server(const Surroundings& surroundings, size_t number)
    : around_(surroundings),
      number_(number),
      offset_(around_.world.dice.between(0, Micros{48} * 3600 * 1'000'000)),
      drift_(around_.world.dice.between(0, 20'000)) {
  chain::Settings settings = around_.settings;
  settings.name = "n" + std::to_string(number);
  settings.fabric.incarnation = around_.world.dice.next();
  settings.fabric.address = {{2, 0, 0, 0, 3, static_cast<uint8_t>(number)}, Ipv4::of(0xc6120301 + number)};
  std::vector<chain::Host*> hosts(settings.shards);
  for (size_t i = 0; i < hosts.size(); i++) hosts[i] = &threads_.emplace_back(*this, i);
  node_.emplace(settings, hosts);
  for (size_t i = 0; i < around_.kinds.size(); i++) {
    functions_.push_back(std::make_unique<Function>(around_.kinds[i], i, *node_, around_.world.dice.next()));
  }
}

Server::~Server() { node_.reset(); }

chain::Layout::Node Server::identity() const {
  const chain::Settings& settings = node_->settings();
  return {settings.name, settings.fabric.incarnation, settings.fabric.address};
}

Micros Server::clock() const { return offset_ + around_.world.now() * (990'000 + drift_) / 1'000'000; }

Micros Server::until(Micros deadline) const {
  Micros wait = std::max(deadline, clock()) - clock();
  return wait + wait / 64 + 1;
}

bool Server::paused() const {
  return std::ranges::any_of(threads_,
                             [&](const Thread& one) { return around_.world.now() < one.paused_until; });
}

void Server::after(Micros delay, std::function<void()> action) {
  around_.world.after(delay, [weak = weak_from_this(), action = std::move(action)] {
    if (auto alive = weak.lock()) action();
  });
}

void Server::act(std::function<void(chain::Node&, Micros)> action) {
  if (paused()) return after(1'000, [this, action = std::move(action)] { act(action); });
  action(*node_, clock());
  if (node_->deadline() != chain::kNever) coordinate_after(until(node_->deadline()));
}

void Server::coordinate_after(Micros delay) {
  Micros at = around_.world.now() + delay;
  if (at >= coordinate_at_) return;
  coordinate_at_ = at;
  after(delay, [this, at] {
    if (coordinate_at_ != at) return;
    coordinate_at_ = chain::kNever;
    act([](chain::Node& node, Micros now) { node.coordinate(now); });
  });
}

void Server::pause(Micros duration, bool all_shards) {
  size_t chosen = around_.world.dice.next() % threads_.size();
  for (Thread& thread : threads_) {
    if (all_shards || thread.shard == chosen) thread.paused_until = around_.world.now() + duration;
  }
}

void Server::take_packet(chain::Side side, const Buffer& packet) {
  Direction direction = side == chain::Side::kInside ? Direction::kForward : Direction::kReverse;
  Thread& thread = threads_[shard_of(packet, direction, threads_.size())];
  thread.post(
      [&thread, side, packet](chain::Shard& shard) { shard.from_side(side, *thread.make_packet(packet)); });
}

void Server::take_frame(const Buffer& frame) {
  threads_[chain::Framing::shard_of(frame) % threads_.size()].post(
      [this, frame](chain::Shard& shard) { shard.from_fabric(frame, clock()); });
}

void Server::Thread::post(std::function<void(chain::Shard&)> input) {
  posted.push_back(std::move(input));
  if (std::exchange(scheduled, true)) return;
  server.after(server.around_.world.dice.between(0, 60), [this] { run_posted(); });
}

void Server::Thread::run_posted() {
  Micros now = server.around_.world.now();
  if (now < paused_until) return server.after(paused_until - now, [this] { run_posted(); });
  scheduled = false;
  chain::Shard& own = server.node_->shard(shard);
  size_t taken = 0;
  for (auto& input : std::exchange(posted, {})) {
    input(own);
    if (++taken % kBatch == 0) own.work(server.clock());
  }
  own.work(server.clock());
}

// Keeps a tick scheduled for the shard's deadline.
void Server::Thread::finish(Micros now) {
  Micros wait = server.until(server.node_->shard(shard).deadline(now));
  Micros at = server.around_.world.now() + wait;
  if (!server.node_->admitted() || at >= tick_at) return;
  tick_at = at;
  server.after(wait, [this, at] {
    if (tick_at != at) return;
    post([this](chain::Shard& own) {
      tick_at = chain::kNever;
      own.tick(server.clock());
    });
  });
}

void Server::Thread::run(size_t function, Direction direction, std::span<chain::Packet> packets) {
  std::vector<Work> batch(packets.size());
  for (size_t i = 0; i < packets.size(); i++) {
    batch[i].ip = static_cast<Buffer*>(packets[i].handle)->data();
    batch[i].size = packets[i].size;
  }
  chain::Shard& own = server.node_->shard(shard);
  uint64_t lineage = server.around_.lineage(function, own.stage(function).head->stream().term);
  server.functions_[function]->process(shard, direction, batch, lineage);
  for (size_t i = 0; i < packets.size(); i++) {
    packets[i].stamp = batch[i].stamp;
    if (batch[i].drop == Drop::kNone) {
      own.from_function(function, direction, packets[i]);
    } else {
      free_packet(packets[i]);
    }
  }
}

void Server::Thread::emit(chain::Side side, std::span<chain::Packet> packets) {
  for (const chain::Packet& packet : packets) {
    Buffer bytes = *static_cast<Buffer*>(packet.handle);
    free_packet(packet);
    server.around_.world.after(0, [around = &server.around_, side, bytes] { around->emitted(side, bytes); });
  }
}

std::optional<chain::Packet> Server::Thread::make_packet(Bytes bytes) {
  auto* buffer = new Buffer(bytes.begin(), bytes.end());
  server.packets_++;
  return chain::Packet{buffer, buffer->data(), static_cast<uint32_t>(buffer->size()), 0};
}

void Server::Thread::free_packet(const chain::Packet& packet) {
  delete static_cast<Buffer*>(packet.handle);
  server.packets_--;
}

}  // namespace flowkeel::sim
