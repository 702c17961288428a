// What one run of one router is under either protection: a clock of its own, and a thread for each shard, in that
// the shard gets to its input after a delay of its own and can be paused alone.
#pragma once

#include "tests/sim/world.hh"

#include <deque>
#include <unordered_map>

namespace flowkeel::sim {

class Machine : public std::enable_shared_from_this<Machine> {
 public:
  virtual ~Machine() = default;

  void take_packet(chain::Side side, const Buffer& packet);
  void take_frame(const Buffer& frame);
  void pause(Micros duration, bool all_shards);

  size_t number() const { return number_; }
  chain::Layout::Node identity() const;
  bool paused() const;
  size_t packets() const { return packets_.size(); }
  Micros clock() const;

 protected:
  struct Thread final : chain::Host {
    Thread(Machine& machine, size_t shard) : machine(machine), shard(shard) {}

    // `input` is run on this thread, and then the shard works.
    void post(std::function<void()> input);
    void schedule(Micros delay);
    void run_posted();

    void send_frame(Bytes frame) override { machine.send_frame(*this, frame); }
    void run(size_t function, Direction direction, std::span<chain::Packet> packets) override {
      machine.run(*this, function, direction, packets);
    }
    void emit(chain::Side side, std::span<chain::Packet> packets) override;
    std::optional<chain::Packet> make_packet(Bytes bytes) override;
    void free_packet(const chain::Packet& packet) override { machine.packets_.erase(packet.handle); }
    void report(const chain::Event& event) override { machine.report(event); }
    void finish(Micros now) override;
    void wake() override { schedule(60); }
    void wait_for_others() override { schedule(600); }
    void wake_node() override { machine.coordinate_after(machine.world_.dice.between(0, 50)); }

    Machine& machine;
    size_t shard;
    Micros paused_until = 0;
    Micros tick_at = chain::kNever;
    bool scheduled = false;
    std::vector<std::function<void()>> posted;
    std::vector<std::function<void()>> taken;
  };

  Machine(World& world, chain::Settings settings, size_t number);

  std::vector<chain::Host*> hosts();
  // Does nothing if the machine has crashed by then.
  void after(Micros delay, std::function<void()> action);
  // Runs `action` now or, if any shard is paused or at work, when all can be stopped.
  void stop_and(std::function<void()> action);
  chain::Packet copy(Bytes bytes);

  virtual chain::Station& station(size_t shard) = 0;
  virtual void coordinate() = 0;
  virtual Micros deadline() const = 0;
  virtual void run(Thread& thread, size_t function, Direction direction,
                   std::span<chain::Packet> packets) = 0;
  virtual void emit(Thread& thread, chain::Side side, const Buffer& packet) = 0;
  virtual void report(const chain::Event& event) = 0;

  virtual void from_side(Thread& thread, chain::Side side, const Buffer& packet) {
    station(thread.shard).from_side(side, copy(packet));
  }
  virtual void send_frame(Thread&, Bytes frame) { world_.transmit(number_, frame[5], frame); }
  virtual void flush(Thread&) {}
  virtual bool out_of_buffers() { return false; }
  // For a machine whose threads can stop in the middle of their work.
  virtual void give_turn(Thread& thread) { thread.run_posted(); }
  virtual bool at_work() const { return false; }

  World& world_;
  size_t number_;
  Micros offset_;
  Micros drift_;  // parts per million, above one that is 1% slow
  chain::Settings settings_;
  std::deque<Thread> threads_;
  bool halted_ = false;
  unsigned stopping_ = 0;  // callers of stop_and() that wait for work to end

 private:
  void coordinate_after(Micros delay);
  Micros until(Micros deadline) const;

  Micros coordinate_at_ = chain::kNever;
  std::unordered_map<void*, std::unique_ptr<Buffer>> packets_;
};

}  // namespace flowkeel::sim
