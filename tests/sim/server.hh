// One run of one router in a chain: the production Node, and its functions.
#pragma once

#include "tests/sim/functions.hh"
#include "tests/sim/machine.hh"

namespace flowkeel::sim {

class Server final : public Machine {
 public:
  struct Surroundings {
    World& world;
    std::vector<Kind> kinds;
    chain::Settings settings;
    std::function<void(chain::Side side, const Buffer& packet)> emitted;
    std::function<void(const Server& from, const chain::Event& event)> reported;
    std::function<uint64_t(size_t function, chain::Epoch term)> lineage;
  };

  Server(const Surroundings& surroundings, size_t number);

  void act(const std::function<void(chain::Node& node, Micros now)>& action) {
    stop_and([this, action] { action(node_, clock()); });
  }
  const chain::Node& node() const { return node_; }
  const Function& function(size_t number) const { return *functions_[number]; }

 private:
  chain::Station& station(size_t shard) override { return node_.shard(shard); }
  void coordinate() override { node_.coordinate(clock()); }
  Micros deadline() const override { return node_.deadline(); }
  void run(Thread& thread, size_t function, Direction direction, std::span<chain::Packet> packets) override;
  void emit(Thread&, chain::Side side, const Buffer& packet) override {
    world_.after(0, [around = &around_, side, packet] { around->emitted(side, packet); });
  }
  void report(const chain::Event& event) override { around_.reported(*this, event); }

  const Surroundings& around_;
  std::vector<std::unique_ptr<Function>> functions_;
  chain::Node node_;
};

}  // namespace flowkeel::sim
