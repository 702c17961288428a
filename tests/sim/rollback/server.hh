// One run of one router under rollback recovery: the production Node, the real NAT and monitor, and a Race. A live
// master's threads run on fibers, so that they can stop anywhere in a transaction.
#pragma once

#include "tests/sim/machine.hh"
#include "tests/sim/rollback/race.hh"

#include <flowkeel/functions/flow_meter.hh>
#include <flowkeel/nat/translator.hh>
#include <flowkeel/rollback/node.hh>

namespace flowkeel::sim::recovery {

using Phase = rollback::Master::Phase;

// Packets that keep their order: those that pass one shard of one logger in one direction.
struct Queue {
  chain::Epoch since;
  size_t shard;
  chain::Side from;

  auto operator<=>(const Queue&) const = default;
};

class Server final : public Machine {
 public:
  struct Design {
    chain::Settings settings;
    rollback::Tuning tuning;
    bool takes_turns = false;
    unsigned preemption = 0;  // a percentage
    uint32_t nat_capacity = 0;
    Millis nat_timeout = 0;
  };

  // These may be called on a fiber, so they throw nothing.
  class Watcher {
   public:
    virtual ~Watcher() = default;
    virtual void logged(Queue queue, const Buffer& packet) = 0;
    virtual void released(Queue queue, const Buffer& packet) = 0;
    virtual void suppressed(Bytes packet) = 0;
    virtual void quarantined(Bytes packet) = 0;
    virtual void reported(const Server& from, const chain::Event& event) = 0;
    // The log ended in the middle of a batch that was being replayed.
    virtual void lost_pals() = 0;
    // False if the server is to survive it.
    virtual bool poisoned(const Server& server, uint64_t packet) = 0;
  };

  Server(World& world, const Design& design, History& history, Watcher& watcher, size_t number);

  void act(const std::function<void(rollback::Node& node, Micros now)>& action) {
    stop_and([this, action] { action(node_, clock()); });
  }
  // As a timer or a handler does.
  void perform(size_t bytes);
  void stray();

  const rollback::Node& node() const { return node_; }
  const Race& race() const { return race_; }
  uint64_t own_value(size_t shard) const { return parts_[shard].value.peek(); }
  // Whether the monitor has counted just the packets that the shard has run.
  bool counts_agree(size_t shard) const;

  bool halted() const { return halted_; }

  bool short_of_buffers = false;

 private:
  struct Poisoned {};

  struct Part {
    explicit Part(uint64_t initial) : value(initial) {}

    std::optional<nat::Translator<FlowKey>> nat;
    FlowMeter meter;
    Value<uint64_t> value;
    Counter serial;

    // A crash abandons the stacks, so nothing on them owns memory.
    std::vector<Work> batch;
    std::vector<Buffer> frames;
    std::optional<rollback::Fiber> fiber;
    bool at_work = false;
    bool wants_turn = false;
  };

  chain::Station& station(size_t shard) override { return node_.shard(shard); }
  void coordinate() override { node_.coordinate(clock()); }
  Micros deadline() const override { return node_.deadline(); }
  void run(Thread& thread, size_t function, Direction direction, std::span<chain::Packet> packets) override;
  void emit(Thread& thread, chain::Side side, const Buffer& packet) override;
  void report(const chain::Event& event) override { watcher_.reported(*this, event); }
  void from_side(Thread& thread, chain::Side side, const Buffer& packet) override;
  void send_frame(Thread& thread, Bytes frame) override;
  void flush(Thread& thread) override;
  bool out_of_buffers() override;
  void give_turn(Thread& thread) override;
  bool at_work() const override { return std::ranges::any_of(parts_, &Part::at_work); }

  void work(Thread& thread);
  void resume(Thread& thread);
  void preempt(bool must);
  void mark(size_t shard, Work& work, uint64_t tables);

  const Design& design_;
  History& history_;
  Watcher& watcher_;
  rollback::Node node_;
  Race race_;
  std::deque<Part> parts_;
  Thread* on_fiber_ = nullptr;
};

}  // namespace flowkeel::sim::recovery
