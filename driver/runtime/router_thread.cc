#include "driver/runtime/router_thread.hh"

#include <sys/prctl.h>

#include "driver/api/clock.hh"

using flowkeel::driver::TimerHeap;
namespace driver_clock = flowkeel::driver::clock;

namespace {

/// How often a busy thread looks at its descriptors. A look is a system call, so this costs under 1%.
constexpr Timestamp poll_interval = Timestamp::make_usec(50);
/// Keeps timers that set themselves for "now" from starving tasks.
constexpr int timers_per_round = 64;

// After a round that only polled. It costs about a microsecond, and leaves the core to its other hyperthread.
void relax() {
#ifdef __x86_64__
  for (int i = 0; i < 16; ++i) __builtin_ia32_pause();
#endif
}

}  // namespace

void RouterThread::run() {
  // By default the kernel may end a sleep 50 microseconds late.
  prctl(PR_SET_TIMERSLACK, 1000);
  const bool simulated = driver_clock::simulated();
  _current = this;
  _working.lock();

  // Scripts start from timers, and should get to act before the first packet.
  run_timers(driver_clock::refresh());
  Timestamp next_poll, round_began;
  bool worked = false;
  while (!_master->stopping() && !_master->recalled()) {
    if (unlikely(_pause_wanted.load(std::memory_order_relaxed))) {
      _working.unlock();
      const std::lock_guard resumed(_exclusive);
      _working.lock();
    }

    const bool busy = has_scheduled_task();
    if (worked && !busy) _busy_time += driver_clock::refresh() - round_began;
    if (unlikely(simulated))
      pass_simulated_time(busy);
    else if (!busy)
      sleep();
    const Timestamp now = driver_clock::refresh();
    if (worked && busy) _busy_time += now - round_began;
    round_began = now;
    if (busy && now >= next_poll) poll();
    if (!busy || now >= next_poll) next_poll = now + poll_interval;

    // Timers come last and go by the time at the start. So after a stall, a timeout is judged only once the
    // devices have had a turn to deliver what arrived meanwhile.
    worked = run_tasks();
    if (!worked && busy) relax();
    if (_timers.next_expiry() <= now) run_timers(now);
  }

  _working.unlock();
  _current = nullptr;
}

RouterThread::Work RouterThread::suspend(const Router* router) {
  Work work{{}, _timers.extract(router), _selector.extract(router)};
  for (Task* task : _tasks)
    if (task->element()->router() == router) work.tasks.push_back(task);
  for (Task* task : work.tasks) remove_task(task);
  return work;
}

void RouterThread::resume(const Work& work) {
  for (Task* task : work.tasks) add_task(task);
  for (Timer* timer : work.timers) _timers.schedule(timer, timer->expiry_steady());
  for (const auto& watch : work.watches) _selector.add(watch.fd, watch.mask, watch.element);
}

bool RouterThread::has_scheduled_task() const {
  for (const Task* task : _tasks)
    if (task->scheduled()) return true;
  return false;
}

bool RouterThread::run_tasks() {
  bool worked = false;
  // By index, because a task may add another.
  for (int i = 0; i < _tasks.size(); ++i) {
    Task* task = _tasks[i];
    if (!task->scheduled()) continue;
    // An exchange, so that the task sees whatever another thread wrote before it rescheduled it.
    if (_shared)
      std::atomic_ref(task->_scheduled).exchange(false, std::memory_order_acq_rel);
    else
      task->unschedule();
    worked |= task->fire();
  }
  return worked;
}

void RouterThread::run_timers(Timestamp due) {
  driver_clock::refresh();
  for (int fired = 0; fired < timers_per_round && !_master->stopping(); ++fired) {
    Timer* timer = _timers.take_due(due);
    if (!timer) break;
    if (timer->_callback) timer->_callback(timer, timer->_user_data);
  }
}

void RouterThread::poll() {
  constexpr timespec at_once{};
  if (!_selector.empty() && _selector.wait(&at_once)) _selector.dispatch();
}

void RouterThread::sleep() {
  // With wake(): either the other thread sees this flag, or this one sees its work.
  _sleeping.store(true, std::memory_order_relaxed);
  std::atomic_thread_fence(std::memory_order_seq_cst);

  const Timestamp expiry = _timers.next_expiry();
  const Timestamp delay =
      has_scheduled_task() ? Timestamp() : std::max(expiry - Timestamp::now_steady(), Timestamp());
  const timespec timeout{delay.sec(), delay.nsec()};
  _working.unlock();
  const bool ready = _selector.wait(delay && expiry == TimerHeap::never ? nullptr : &timeout);
  _sleeping.store(false, std::memory_order_relaxed);
  _working.lock();
  if (!ready) return;
  driver_clock::refresh();
  _selector.dispatch();
}

void RouterThread::wake() {
  if (_current == this) return;
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (_sleeping.load(std::memory_order_relaxed) && _sleeping.exchange(false)) _selector.interrupt();
}

void RouterThread::pass_simulated_time(bool busy) {
  _busy_rounds = busy ? _busy_rounds + 1 : 0;
  if (busy) {
    // Work takes next to no time, but a task that never rests must not stop the clock.
    const Timestamp step = Timestamp::make_nsec(_busy_rounds < 1000 ? 1 : 1000);
    driver_clock::advance_to(Timestamp::now_steady() + step);
  } else if (_timers.next_expiry() == TimerHeap::never) {
    sleep();
  } else {
    poll();
    if (!has_scheduled_task() && _timers.next_expiry() != TimerHeap::never)
      driver_clock::advance_to(_timers.next_expiry());
  }
}
