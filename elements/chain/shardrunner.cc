#include "elements/chain/shardrunner.hh"

#include "elements/chain/nodeelement.hh"
#include "elements/common/ippacket.hh"

#include <click/master.hh>

#include <ctime>
#include <thread>

namespace flowkeel {
namespace {

PacketList list_of(std::span<chain::Packet> packets) {
  PacketList list;
  for (const chain::Packet& packet : packets) list.append(static_cast<Packet*>(packet.handle));
  if (list.count != 0) list.last->set_next(nullptr);
  return list;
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

ShardRunner::ShardRunner(NodeElement& element, unsigned number)
    : _element(element),
      _number(number),
      _task(run_task, this),
      _escort(run_escort, this),
      _reminder(run_reminder, this) {}

void ShardRunner::start() {
  _shard = &_element.station(_number);
  _task.initialize(&_element, false);
  _escort.initialize(&_element, false);
  _reminder.initialize(&_element, false);
  int threads = _element.master()->nthreads();
  _at_home = _number % threads == 0;
  if (!_at_home) _task.move_thread((_task.home_thread_id() + _number) % threads);
}

std::unique_lock<std::recursive_mutex> ShardRunner::lock() {
  return _element._threads ? std::unique_lock(mutex) : std::unique_lock<std::recursive_mutex>();
}

void ShardRunner::take(int source, Packet* first) {
  // A timer that sends from a function may hold the shared state's lock, which comes after a shard's.
  bool from_timer = source >= NodeElement::kFirstFunction && _element._runners.size() > 1;
  if (!_at_home || _element.in_transaction() || from_timer) return enqueue(source, first);
  auto held = lock();
  if (_element._threads && _element.pins_shards()) return enqueue(source, first);
  chain::Micros now = lease_clock();
  feed(source, first, now);
  // A busy Click runs its timers only every 32nd time round its loop, which can be longer than peers will wait.
  shard().beat_if_due(now);
  shard().work(now);
  catch_up(now);
}

// Going on for a while keeps the share of time spent on reading input, only to drop it, small.
void ShardRunner::catch_up(chain::Micros started) {
  for (chain::Micros now = started; shard().unfinished() && (now = lease_clock()) < started + kSlice;)
    work(now);
}

void ShardRunner::enqueue(int source, Packet* first) {
  size_t count = 0;
  for (Packet* packet = first; packet != nullptr; packet = packet->next()) count++;
  {
    std::lock_guard held(_queue_mutex);
    if (_queued + count <= (source == NodeElement::kFabric ? kQueuedFrames : kQueuedPackets)) {
      _queue.emplace_back(source, std::exchange(first, nullptr));
      _queued += count;
    } else {
      _refused += count;
    }
  }
  free_list(first);
  wake();
}

void ShardRunner::drop_queue() {
  for (auto [source, first] : std::exchange(_queue, {})) free_list(first);
}

void ShardRunner::feed(int source, Packet* first, chain::Micros now) {
  chain::Station& own = shard();
  while (first != nullptr) {
    Packet* packet = std::exchange(first, first->next());
    if (source < NodeElement::kFabric) {
      own.from_side(chain::Side(source), borrow(packet));
    } else if (source == NodeElement::kFabric) {
      own.from_fabric({packet->data(), packet->length()}, now);
      packet->kill();
    } else {
      _element.from_function(_number, source, packet);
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
  for (auto [source, first] : self._taken) {
    chain::Micros now = lease_clock();
    self.feed(source, first, now);
    self.work(now);
  }
  if (self._taken.empty()) self.work(lease_clock());
  if (self.shard().unfinished()) self.catch_up(lease_clock());
  self._taken.clear();
  return true;
}

// Click and FastClick send from a task, and run tasks hundreds of times before they look at input or timers. This
// one takes turns with that, so that heartbeats go on meanwhile. It judges no peer, whose frames may lie unread.
bool ShardRunner::run_escort(Task* task, void* runner) {
  auto& self = *static_cast<ShardRunner*>(runner);
  if (self._element._pausing != 0) return false;
  auto held = self.lock();
  chain::Micros now = lease_clock();
  if (self.shard().beat_if_due(now)) self.shard().work(now);
  self._escorted -= std::min(self._escorted, kSendBurst);
  if (self._escorted > 0) task->fast_reschedule();
  return true;
}

void ShardRunner::escort([[maybe_unused]] size_t sent) {
#if !FLOWKEEL_DRIVER
  _escorted = std::min(_escorted + sent, kQueuedPackets);
  if (_at_home && _escorted > kShortQueue) _escort.reschedule();
#endif
}

// A busy thread ticks by itself, whatever the element's thread is doing.
void ShardRunner::work(chain::Micros now) {
  if (now < _deadline) return shard().work(now);
  shard().tick(now);
  note_deadline(now);
  _element._task.reschedule();
}

void ShardRunner::note_deadline(chain::Micros now) {
  _announced_deadline = _deadline = shard().admitted() ? shard().deadline(now) : chain::kNever;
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
  _element.run(_number, function, direction, list_of(packets));
}

void ShardRunner::emit(chain::Side side, std::span<chain::Packet> packets) {
  escort(packets.size());
  _element.emit(side, list_of(packets));
}

std::optional<chain::Packet> ShardRunner::make_packet(Bytes bytes) {
  Packet* packet = make_ip_packet(bytes);
  if (packet == nullptr) return std::nullopt;
  return borrow(packet);
}

void ShardRunner::report(const chain::Event& event) { _element.report(event); }

void ShardRunner::finish(chain::Micros now) {
  if (_frames.count != 0) {
    escort(_frames.count);
    _element.send_frames(std::exchange(_frames, {}));
  }
  if (_number != 0) return;
  for (size_t side = 0; side < 2; side++) {
    _element._speaks_until[side].store(shard().speaks_until(chain::Side(side), now),
                                       std::memory_order_relaxed);
  }
}

// The thread that it waits for may need this core.
void ShardRunner::wait_for_others() {
  if (_element._threads) std::this_thread::yield();
  wake();
}

void ShardRunner::wake_if_idle() {
  if (!_at_home) return wake();
  _worked.store(true, std::memory_order_relaxed);
  _reminder.reschedule();
}

// It takes turns with the devices, so it finds `_worked` unset once they have had nothing to give.
bool ShardRunner::run_reminder(Task* task, void* runner) {
  auto& self = *static_cast<ShardRunner*>(runner);
  if (self._worked.load(std::memory_order_relaxed)) {
    self._worked.store(false, std::memory_order_relaxed);
    task->fast_reschedule();
  } else {
    self.wake();
  }
  return false;
}

void ShardRunner::wake_node() {
  _element._coordinate = true;
  _element._task.reschedule();
}

}  // namespace flowkeel
