#include "elements/chain/shardrunner.hh"

#include "elements/chain/chainnode.hh"
#include "elements/common/stamp.hh"

#include <click/master.hh>

#include <ctime>

namespace flowkeel {
namespace {

// The runner whose function this thread is in.
thread_local ShardRunner* running = nullptr;

chain::Packet borrow(Packet* packet, Stamp stamp) {
  return {packet, packet->data(), packet->length(), stamp};
}

void free_list(Packet* first) {
  while (first != nullptr) std::exchange(first, first->next())->kill();
}

}  // namespace

chain::Micros lease_clock() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return now.tv_sec * chain::Micros{1'000'000} + now.tv_nsec / 1000;
}

ShardRunner::ShardRunner(ChainNode& element, unsigned number)
    : _element(element), _number(number), _task(run_task, this), _transaction(random_seed()) {}

void ShardRunner::start() {
  _task.initialize(&_element, false);
  int threads = _element.master()->nthreads();
  _at_home = _number % threads == 0;
  if (!_at_home) _task.move_thread((_task.home_thread_id() + _number) % threads);
}

chain::Shard& ShardRunner::shard() { return _element._node->shard(_number); }

std::unique_lock<std::recursive_mutex> ShardRunner::lock() {
  return _element._threads ? std::unique_lock(mutex) : std::unique_lock<std::recursive_mutex>();
}

bool ShardRunner::collect(const ChainNode& element, int port, Packet* first) {
  if (running == nullptr || &running->_element != &element) return false;
  int number = port - ChainNode::kFirstFunctionPort;
  chain::Shard& shard = running->shard();
  for (; first != nullptr; first = first->next()) {
    shard.from_function(number / 2, Direction(number % 2),
                        borrow(first, read_stamp(first, running->_transaction)));
  }
  return true;
}

void ShardRunner::take(int port, Packet* first) {
  // A timer that sends from a function may hold the shared state's lock, which comes after a shard's.
  bool from_timer = port >= ChainNode::kFirstFunctionPort && _element._runners.size() > 1;
  if (!_at_home || running != nullptr || from_timer) return enqueue(port, first);
  auto held = lock();
  chain::Micros now = lease_clock();
  feed(port, first, now);
  shard().work(now);
  catch_up(now);
}

// Going on for a while keeps the share of time spent on reading input, only to drop it, small.
void ShardRunner::catch_up(chain::Micros started) {
  for (chain::Micros now = started; shard().unfinished() && (now = lease_clock()) < started + kSlice;)
    work(now);
}

void ShardRunner::enqueue(int port, Packet* first) {
  size_t count = 0;
  for (Packet* packet = first; packet != nullptr; packet = packet->next()) count++;
  {
    std::lock_guard held(_queue_mutex);
    if (_queued + count <= (port == ChainNode::kFabricPort ? kQueuedFrames : kQueuedPackets)) {
      _queue.emplace_back(port, std::exchange(first, nullptr));
      _queued += count;
    } else {
      _refused += count;
    }
  }
  free_list(first);
  wake();
}

void ShardRunner::drop_queue() {
  for (auto [port, first] : std::exchange(_queue, {})) free_list(first);
}

void ShardRunner::feed(int port, Packet* first, chain::Micros now) {
  chain::Shard& own = shard();
  while (first != nullptr) {
    Packet* packet = std::exchange(first, first->next());
    if (port < ChainNode::kFabricPort) {
      own.from_side(chain::Side(port), borrow(packet, 0));
    } else if (port == ChainNode::kFabricPort) {
      own.from_fabric({packet->data(), packet->length()}, now);
      packet->kill();
    } else {
      int number = port - ChainNode::kFirstFunctionPort;
      own.from_function(number / 2, Direction(number % 2), borrow(packet, chain::kUnstamped));
    }
  }
}

bool ShardRunner::run_task(Task* task, void* runner) {
  auto& self = *static_cast<ShardRunner*>(runner);
  // A mutex is not fair, and a busy shard would take its own back before the element could.
  if (self._element._pausing != 0) {
    task->fast_reschedule();
    return false;
  }
  auto held = self.lock();
  {
    std::lock_guard queue_held(self._queue_mutex);
    self._taken.swap(self._queue);
    self._queued = 0;
    self.shard().drops().count(Drop::kQueueFull, std::exchange(self._refused, 0));
  }
  for (auto [port, first] : self._taken) {
    chain::Micros now = lease_clock();
    self.feed(port, first, now);
    self.work(now);
  }
  if (self._taken.empty()) self.work(lease_clock());
  self.catch_up(lease_clock());
  self._taken.clear();
  return true;
}

// A busy thread ticks by itself, whatever the element's thread is doing.
void ShardRunner::work(chain::Micros now) {
  if (now < _deadline) return shard().work(now);
  shard().tick(now);
  note_deadline(now);
  _element._task.reschedule();
}

void ShardRunner::note_deadline(chain::Micros now) {
  _announced_deadline = _deadline = _element._node->admitted() ? shard().deadline(now) : chain::kNever;
}

void ShardRunner::tick_if_due(chain::Micros now) {
  chain::Micros due = _announced_deadline;
  if (now < due) return;
  if (!_at_home) {
    _announced_deadline.compare_exchange_strong(due, chain::kNever);
    return wake();
  }
  auto held = lock();
  now = lease_clock();
  shard().tick(now);
  note_deadline(now);
}

void ShardRunner::send_frame(Bytes frame) {
  if (Packet* packet = Packet::make(frame.data(), frame.size())) _frames.append(packet);
}

void ShardRunner::run(size_t function, Direction direction, std::span<chain::Packet> packets) {
  // Zero is what a new packet's annotation holds.
  if (++_transaction == 0) _transaction++;
  PacketList list;
  for (const chain::Packet& one : packets) {
    auto* packet = static_cast<Packet*>(one.handle);
    start_stamp(packet, _transaction);
    list.append(packet);
  }
  ShardRunner* outer = std::exchange(running, this);
  unsigned outer_shard = std::exchange(current_shard, _number);
  _element.send(ChainNode::kFirstFunctionPort + 2 * function + index(direction), list);
  current_shard = outer_shard;
  running = outer;
}

void ShardRunner::emit(chain::Side side, std::span<chain::Packet> packets) {
  PacketList list;
  for (const chain::Packet& packet : packets) list.append(static_cast<Packet*>(packet.handle));
  _element.send(static_cast<int>(side), list);
}

std::optional<chain::Packet> ShardRunner::make_packet(Bytes bytes) {
  // The headroom takes an Ethernet header with a tag, and keeps the IP header aligned.
  WritablePacket* packet = Packet::make(64, bytes.data(), bytes.size(), 0);
  if (packet == nullptr) return std::nullopt;
  packet->set_network_header(packet->data(), ip::header_size(packet->data()));
  packet->set_dst_ip_anno(IPAddress(load<uint32_t>(packet->data() + ip::kDestination)));
  return borrow(packet, 0);
}

void ShardRunner::report(const chain::Event& event) { _element.report(event); }

void ShardRunner::finish(chain::Micros now) {
  if (_frames.count != 0) _element.send_frames(std::exchange(_frames, {}));
  if (_number != 0) return;
  for (size_t side = 0; side < 2; side++) {
    _element._speaks_until[side].store(shard().speaks_until(chain::Side(side), now),
                                       std::memory_order_relaxed);
  }
}

void ShardRunner::wake_node() {
  _element._coordinate = true;
  _element._task.reschedule();
}

}  // namespace flowkeel
