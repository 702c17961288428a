// Runs one shard of a ChainNode on a router thread, and turns its effects into Click's.
#pragma once

#include "elements/common/listelement.hh"

#include <click/task.hh>

#include <flowkeel/chain/shard.hh>

namespace flowkeel {

class ChainNode;

// Not the host's clock: a lease must also run out while the machine is suspended.
chain::Micros lease_clock();

class alignas(64) ShardRunner final : public chain::Host {
 public:
  ShardRunner(ChainNode& element, unsigned number);

  void start();

  // A null-terminated list from one of the element's inputs. From any thread.
  void take(int port, Packet* first);
  // Takes what comes out of a function, if this thread is running one for `element`.
  static bool collect(const ChainNode& element, int port, Packet* first);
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

  static bool run_task(Task*, void* runner);
  void enqueue(int port, Packet* first);
  void feed(int port, Packet* first, chain::Micros now);
  void work(chain::Micros now);
  void catch_up(chain::Micros started);
  std::unique_lock<std::recursive_mutex> lock();
  chain::Shard& shard();

  void send_frame(Bytes frame) override;
  void run(size_t function, Direction direction, std::span<chain::Packet> packets) override;
  void emit(chain::Side side, std::span<chain::Packet> packets) override;
  std::optional<chain::Packet> make_packet(Bytes bytes) override;
  void free_packet(const chain::Packet& packet) override { static_cast<Packet*>(packet.handle)->kill(); }
  void report(const chain::Event& event) override;
  void finish(chain::Micros now) override;
  void wake() override { _task.reschedule(); }
  void wake_node() override;

  ChainNode& _element;
  unsigned _number;
  bool _at_home = true;  // on the element's own thread, so input needs no queue
  Task _task;
  PacketList _frames;
  uint32_t _transaction;
  chain::Micros _deadline = chain::kNever;
  std::atomic<chain::Micros> _announced_deadline = chain::kNever;

  std::mutex _queue_mutex;
  std::vector<std::pair<int, Packet*>> _queue;
  std::vector<std::pair<int, Packet*>> _taken;
  size_t _queued = 0;
  uint64_t _refused = 0;
};

}  // namespace flowkeel
