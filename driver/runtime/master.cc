// Master, and the parts of Task, Timer and Element that reach a thread.
#include <click/master.hh>
#include <click/standard/scheduleinfo.hh>

#include "driver/runtime/router_thread.hh"

namespace {

int thread_count = 1;
constinit thread_local int exclusive_depth = 0;

RouterThread* home_thread(const Element* element) {
  return element->master()->thread(element->home_thread_id());
}

}  // namespace

Master::Master(int nthreads) {
  thread_count = nthreads;
  for (int id = 0; id < nthreads; ++id) _threads.push_back(new RouterThread(this, id, nthreads > 1));
}

Master::~Master() {
  for (RouterThread* thread : _threads) delete thread;
}

void Master::stop() {
  __atomic_store_n(&_stopping, true, __ATOMIC_SEQ_CST);
  for (RouterThread* thread : _threads) thread->selector().interrupt();
}

void Master::recall() {
  __atomic_store_n(&_recalled, true, __ATOMIC_SEQ_CST);
  for (RouterThread* thread : _threads) thread->selector().interrupt();
}

Master::Exclusive::Exclusive(Master* master) : _master(master && master->nthreads() > 1 ? master : nullptr) {
  if (!_master || exclusive_depth++) return;
  // While it queues, this thread counts as paused. Otherwise two that asked at once would wait for each other.
  if (RouterThread* self = RouterThread::current()) self->_working.unlock();
  RouterThread::_exclusive.lock();
  for (RouterThread* thread : _master->_threads) thread->_pause_wanted = true;
  for (RouterThread* thread : _master->_threads) thread->_working.lock();
}

Master::Exclusive::~Exclusive() {
  if (!_master || --exclusive_depth) return;
  for (RouterThread* thread : _master->_threads) {
    thread->_pause_wanted = false;
    if (thread != RouterThread::current()) thread->_working.unlock();
  }
  RouterThread::_exclusive.unlock();
}

unsigned click_current_cpu_id() { return RouterThread::current() ? RouterThread::current()->thread_id() : 0; }
unsigned click_max_cpu_ids() { return thread_count; }

Task::~Task() {
  if (_thread) _thread->remove_task(this);
}

void Task::initialize(Element* owner, bool schedule) {
  assert(!_thread);
  _owner = owner;
  _thread = home_thread(owner);
  _tickets = ScheduleInfo::query(owner);
  _thread->add_task(this);
  if (schedule) reschedule();
}

void Task::move_thread(int thread_id) {
  _thread->remove_task(this);
  _thread = _owner->master()->thread(thread_id);
  _thread->add_task(this);
  if (scheduled()) _thread->wake();
}

int Task::home_thread_id() const { return _thread ? _thread->thread_id() : -1; }

void Task::reschedule() {
  __atomic_store_n(&_scheduled, true, __ATOMIC_RELEASE);
  if (_thread) _thread->wake();
}

void Timer::assign(Element* element) {
  assign([](Timer* timer, void* target) { static_cast<Element*>(target)->run_timer(timer); }, element);
}

void Timer::assign(Task* task) {
  assign([](Timer*, void* target) { static_cast<Task*>(target)->reschedule(); }, task);
}

void Timer::initialize(Element* owner, bool) {
  unschedule();
  _owner = owner;
  _thread = home_thread(owner);
}

void Timer::schedule_at_steady(const Timestamp& when) {
  assert(_thread && "Timer::initialize() must come first");
  _thread->timers().schedule(this, when);
  _thread->wake();
}

void Timer::reschedule_after(const Timestamp& period) {
  const Timestamp next = _expiry + period, now = Timestamp::recent_steady();
  schedule_at_steady(next + Timestamp::make_sec(1) < now ? now : next);
}

void Timer::unschedule() {
  if (scheduled()) _thread->timers().remove(this);
}

int Element::add_select(int fd, int mask) {
  const int result = home_thread(this)->selector().add(fd, mask, this);
  home_thread(this)->wake();
  return result;
}

int Element::remove_select(int fd, int mask) { return home_thread(this)->selector().remove(fd, mask, this); }
