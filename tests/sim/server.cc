#include "tests/sim/server.hh"

namespace flowkeel::sim {

Server::Server(const Surroundings& surroundings, size_t number)
    : around_(surroundings),
      number_(number),
      offset_(around_.world.dice.between(0, Micros{48} * 3600 * 1'000'000)),
      drift_(around_.world.dice.between(0, 20'000)) {
  chain::Node::Settings settings = around_.settings;
  settings.name = "n" + std::to_string(number);
  settings.fabric.incarnation = around_.world.dice.next();
  settings.fabric.address = {{2, 0, 0, 0, 3, static_cast<uint8_t>(number)}, Ipv4::of(0xc6120301 + number)};
  node_.emplace(settings, static_cast<chain::Host&>(*this));
  for (size_t i = 0; i < around_.kinds.size(); i++) {
    functions_.push_back(
        std::make_unique<Function>(around_.kinds[i], i, node_->state(i), around_.world.dice.next()));
  }
}

Server::~Server() { node_.reset(); }

chain::Layout::Node Server::identity() const {
  const chain::Node::Settings& settings = node_->settings();
  return {settings.name, settings.fabric.incarnation, settings.fabric.address};
}

Micros Server::clock() const { return offset_ + around_.world.now() * (990'000 + drift_) / 1'000'000; }

void Server::act(std::function<void(chain::Node&, Micros)> action) {
  if (paused() || !backlog_.empty()) {
    // A socket buffer is finite too.
    if (backlog_.size() < 2000) backlog_.push_back(std::move(action));
    return;
  }
  action(*node_, clock());
  node_->work(clock());
  wake();
}

// Keeps a tick scheduled for the node's deadline.
void Server::wake() {
  World& world = around_.world;
  Micros wait = std::max(node_->deadline(clock()), clock()) - clock();
  Micros at = world.now() + wait + wait / 64 + 1;
  if (!node_->admitted() || at >= tick_at_) return;
  tick_at_ = at;
  world.after(at - world.now(), [weak = weak_from_this(), at] {
    auto self = weak.lock();
    if (!self || self->tick_at_ != at) return;
    self->tick_at_ = chain::kNever;
    self->act([](chain::Node& node, Micros now) { node.tick(now); });
  });
}

void Server::pause(Micros duration) {
  if (paused()) return;
  paused_until_ = around_.world.now() + duration;
  around_.world.after(duration, [weak = weak_from_this()] {
    auto self = weak.lock();
    if (!self || self->paused()) return;
    for (auto& action : std::exchange(self->backlog_, {})) self->act(std::move(action));
    self->wake();
  });
}

void Server::take_packet(chain::Side side, const Buffer& packet) {
  act([this, side, packet](chain::Node& node, Micros) { node.from_side(side, *make_packet(packet)); });
}

void Server::send_frame(Bytes frame) { around_.world.transmit(number_, frame[5], frame); }

void Server::run(size_t function, Direction direction, std::span<chain::Packet> packets) {
  std::vector<Work> batch(packets.size());
  for (size_t i = 0; i < packets.size(); i++) {
    batch[i].ip = static_cast<Buffer*>(packets[i].handle)->data();
    batch[i].size = packets[i].size;
  }
  functions_[function]->process(direction, batch,
                                around_.lineage(function, node_->stage(function).head->stream().term));
  for (size_t i = 0; i < packets.size(); i++) {
    packets[i].stamp = batch[i].stamp;
    if (batch[i].drop == Drop::kNone) {
      node_->from_function(function, direction, packets[i]);
    } else {
      free_packet(packets[i]);
    }
  }
}

void Server::emit(chain::Side side, std::span<chain::Packet> packets) {
  for (const chain::Packet& packet : packets) {
    Buffer bytes = *static_cast<Buffer*>(packet.handle);
    free_packet(packet);
    around_.world.after(0, [this_around = &around_, side, bytes] { this_around->emitted(side, bytes); });
  }
}

std::optional<chain::Packet> Server::make_packet(Bytes bytes) {
  auto* buffer = new Buffer(bytes.begin(), bytes.end());
  packets_++;
  return chain::Packet{buffer, buffer->data(), static_cast<uint32_t>(buffer->size()), 0};
}

void Server::free_packet(const chain::Packet& packet) {
  delete static_cast<Buffer*>(packet.handle);
  packets_--;
}

}  // namespace flowkeel::sim
