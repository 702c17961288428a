#include "driver/runtime/timer_heap.hh"

#include <algorithm>

namespace flowkeel::driver {

bool TimerHeap::earlier(const Timer* a, const Timer* b) {
  return a->_expiry != b->_expiry ? a->_expiry < b->_expiry : a->_sequence < b->_sequence;
}

void TimerHeap::put(Timer* timer, int index) {
  _heap[index] = timer;
  __atomic_store_n(&timer->_heap_index, index, __ATOMIC_RELAXED);
}

// Moves the hole at `index` up or down to where `timer` belongs.
void TimerHeap::settle(Timer* timer, int index) {
  for (; index > 0 && earlier(timer, _heap[(index - 1) / 2]); index = (index - 1) / 2)
    put(_heap[(index - 1) / 2], index);
  for (int child; (child = 2 * index + 1) < _heap.size(); index = child) {
    if (child + 1 < _heap.size() && earlier(_heap[child + 1], _heap[child])) ++child;
    if (!earlier(_heap[child], timer)) break;
    put(_heap[child], index);
  }
  put(timer, index);
}

void TimerHeap::publish() {
  __atomic_store_n(&_next, (_heap.empty() ? never : _heap[0]->_expiry).nsecval(), __ATOMIC_RELAXED);
}

void TimerHeap::erase(Timer* timer) {
  Timer* last = _heap.back();
  _heap.pop_back();
  if (last != timer) settle(last, timer->_heap_index);
  __atomic_store_n(&timer->_heap_index, -1, __ATOMIC_RELAXED);
  publish();
}

void TimerHeap::schedule(Timer* timer, Timestamp when) {
  const OptionalLock::Guard guard(_lock);
  timer->_expiry = when;
  timer->_sequence = ++_sequence;
  if (!timer->scheduled()) _heap.push_back(timer);
  settle(timer, timer->scheduled() ? timer->_heap_index : _heap.size() - 1);
  publish();
}

void TimerHeap::remove(Timer* timer) {
  const OptionalLock::Guard guard(_lock);
  if (timer->scheduled()) erase(timer);
}

Vector<Timer*> TimerHeap::extract(const Router* router) {
  const OptionalLock::Guard guard(_lock);
  Vector<Timer*> extracted;
  for (Timer* timer : _heap)
    if (timer->element()->router() == router) extracted.push_back(timer);
  std::sort(extracted.begin(), extracted.end(), earlier);
  for (Timer* timer : extracted) erase(timer);
  return extracted;
}

Timer* TimerHeap::take_due(Timestamp now) {
  const OptionalLock::Guard guard(_lock);
  if (_heap.empty() || _heap[0]->_expiry > now) return nullptr;
  Timer* timer = _heap[0];
  erase(timer);
  return timer;
}

}  // namespace flowkeel::driver
