// Runs one shard of a node on a router thread, and turns its effects into Click's.
#pragma once

#include "elements/common/listelement.hh"

#include <click/task.hh>

#include <flowkeel/chain/station.hh>

namespace flowkeel {

class NodeElement;

// Not the host's clock: a lease must also run out while the machine is suspended.
chain::Micros lease_clock();

inline chain::Packet borrow(Packet* packet, Stamp stamp = 0) {
  return {packet, packet->data(), packet->length(), stamp};
}

class alignas(64) ShardRunner final : public chain::Host {
 public:
  ShardRunner(NodeElement& element, unsigned number);

  void start();

  // A null-terminated list from one of NodeElement's sources. From any thread.
  void take(int source, Packet* first);
  // Calls `action` with the time, on this thread and while the shard stands still. Then has the shard work.
  template <class Action>
  auto interrupt(Action action) {
    auto held = lock();
    auto result = action(lease_clock());
    wake();
    return result;
  }
  chain::Station& shard() const { return *_shard; }
  void drop_queue();

  // For the element's timer. A shard on another thread is woken, and asks for the timer again once it has ticked.
  void tick_if_due(chain::Micros now);
  chain::Micros deadline() const { return _announced_deadline; }
  // The caller holds `mutex`.
  void note_deadline(chain::Micros now);

  mutable std::recursive_mutex mutex;  // held while the shard runs, in a router with several threads

 private:
  // Packets that may wait for this shard's thread. Frames have more room, so heartbeats survive an overload.
  static constexpr size_t kQueuedPackets = 2048;
  static constexpr size_t kQueuedFrames = 16384;
  static constexpr chain::Micros kSlice = 200;
  // What the composer has an upstream host send in one turn, and how many packets are not worth an escort.
  static constexpr size_t kSendBurst = 2;
  static constexpr size_t kShortQueue = 64;

  static bool run_task(Task*, void* runner);
  static bool run_escort(Task*, void* runner);
  static bool run_reminder(Task*, void* runner);
  void escort(size_t sent);
  void enqueue(int source, Packet* first);
  void feed(int source, Packet* first, chain::Micros now);
  void work(chain::Micros now);
  void catch_up(chain::Micros started);
  std::unique_lock<std::recursive_mutex> lock();

  void send_frame(Bytes frame) override;
  void run(size_t function, Direction direction, std::span<chain::Packet> packets) override;
  void emit(chain::Side side, std::span<chain::Packet> packets) override;
  std::optional<chain::Packet> make_packet(Bytes bytes) override;
  void free_packet(const chain::Packet& packet) override { static_cast<Packet*>(packet.handle)->kill(); }
  void report(const chain::Event& event) override;
  void finish(chain::Micros now) override;
  void wake() override { _task.reschedule(); }
  void wait_for_others() override;
  void wake_if_idle() override;
  void wake_node() override;

  NodeElement& _element;
  unsigned _number;
  chain::Station* _shard = nullptr;
  bool _at_home = true;  // on the element's own thread, so input needs no queue
  Task _task;
  Task _escort;
  Task _reminder;
  std::atomic<bool> _worked = false;  // since the reminder last ran
  size_t _escorted = 0;               // packets that the host may not have sent yet
  PacketList _frames;
  chain::Micros _deadline = chain::kNever;
  std::atomic<chain::Micros> _announced_deadline = chain::kNever;

  std::mutex _queue_mutex;
  std::vector<std::pair<int, Packet*>> _queue;
  std::vector<std::pair<int, Packet*>> _taken;
  size_t _queued = 0;
  uint64_t _refused = 0;
};

}  // namespace flowkeel
