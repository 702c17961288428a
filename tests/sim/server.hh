// One run of one router: the production Node, with a clock of its own.
#pragma once

#include "tests/sim/functions.hh"

namespace flowkeel::sim {

class Server : private chain::Host, public std::enable_shared_from_this<Server> {
 public:
  struct Surroundings {
    World& world;
    std::vector<Kind> kinds;
    chain::Node::Settings settings;
    std::function<void(chain::Side side, const Buffer& packet)> emitted;
    std::function<void(const Server& from, const chain::Event& event)> reported;
    std::function<uint64_t(size_t function, chain::Epoch term)> lineage;
  };

  Server(const Surroundings& surroundings, size_t number);
  ~Server() override;

  // Runs `action` on the node now or, if the server is paused, when it goes on.
  void act(std::function<void(chain::Node& node, Micros now)> action);
  void take_packet(chain::Side side, const Buffer& packet);
  void pause(Micros duration);

  size_t number() const { return number_; }
  chain::Layout::Node identity() const;
  const chain::Node& node() const { return *node_; }
  const Function& function(size_t number) const { return *functions_[number]; }
  bool paused() const { return around_.world.now() < paused_until_; }
  size_t packets() const { return packets_; }
  Micros clock() const;

 private:
  void wake();

  void send_frame(Bytes frame) override;
  void run(size_t function, Direction direction, std::span<chain::Packet> packets) override;
  void emit(chain::Side side, std::span<chain::Packet> packets) override;
  std::optional<chain::Packet> make_packet(Bytes bytes) override;
  void free_packet(const chain::Packet& packet) override;
  void report(const chain::Event& event) override { around_.reported(*this, event); }

  const Surroundings& around_;
  size_t number_;
  Micros offset_;
  Micros drift_;  // parts per million, above one that is 1% slow
  Micros paused_until_ = 0;
  Micros tick_at_ = chain::kNever;
  size_t packets_ = 0;
  std::vector<std::function<void(chain::Node&, Micros)>> backlog_;
  std::vector<std::unique_ptr<Function>> functions_;
  std::optional<chain::Node> node_;
};

}  // namespace flowkeel::sim
