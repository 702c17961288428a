// One run of one router: the production Node, with a clock of its own. Each shard has a thread of its own, in
// that it gets to its input after a delay of its own and can be paused alone.
#pragma once

#include "tests/sim/functions.hh"

#include <deque>

namespace flowkeel::sim {

class Server : public std::enable_shared_from_this<Server> {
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
  ~Server();

  // Runs `action` on the node now or, if any shard is paused, when all go on.
  void act(std::function<void(chain::Node& node, Micros now)> action);
  void take_packet(chain::Side side, const Buffer& packet);
  void take_frame(const Buffer& frame);
  void pause(Micros duration, bool all_shards);

  size_t number() const { return number_; }
  chain::Layout::Node identity() const;
  const chain::Node& node() const { return *node_; }
  const Function& function(size_t number) const { return *functions_[number]; }
  bool paused() const;
  size_t packets() const { return packets_; }
  Micros clock() const;

 private:
  struct Thread final : chain::Host {
    Thread(Server& server, size_t shard) : server(server), shard(shard) {}

    void post(std::function<void(chain::Shard&)> input);
    void run_posted();

    void send_frame(Bytes frame) override { server.around_.world.transmit(server.number_, frame[5], frame); }
    void run(size_t function, Direction direction, std::span<chain::Packet> packets) override;
    void emit(chain::Side side, std::span<chain::Packet> packets) override;
    std::optional<chain::Packet> make_packet(Bytes bytes) override;
    void free_packet(const chain::Packet& packet) override;
    void report(const chain::Event& event) override { server.around_.reported(server, event); }
    void finish(Micros now) override;
    void wake() override {
      post([](chain::Shard&) {});
    }
    void wake_node() override { server.coordinate_after(server.around_.world.dice.between(0, 50)); }

    Server& server;
    size_t shard;
    Micros paused_until = 0;
    Micros tick_at = chain::kNever;
    bool scheduled = false;
    std::vector<std::function<void(chain::Shard&)>> posted;
  };

  // Does nothing if the server has crashed by then.
  void after(Micros delay, std::function<void()> action);
  void coordinate_after(Micros delay);
  Micros until(Micros deadline) const;

  const Surroundings& around_;
  size_t number_;
  Micros offset_;
  Micros drift_;  // parts per million, above one that is 1% slow
  Micros coordinate_at_ = chain::kNever;
  size_t packets_ = 0;
  std::deque<Thread> threads_;
  std::vector<std::unique_ptr<Function>> functions_;
  std::optional<chain::Node> node_;
};

}  // namespace flowkeel::sim
