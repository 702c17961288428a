// Work that a router thread does once for each time it is scheduled.
#pragma once
#include <click/element.hh>

class RouterThread;
using TaskCallback = bool (*)(Task* task, void* user_data);

/// A run should be short, about one batch: timers and other tasks wait for it.
class Task {
 public:
  /// A task with the default tickets runs once in each round of its thread. ScheduleInfo sets them.
  enum { DEFAULT_TICKETS = 1 << 10, MAX_TICKETS = 1 << 15 };

  /// Calls the element's run_task().
  explicit Task(Element* element) : _user_data(element) {}
  Task(TaskCallback callback, void* user_data) : _callback(callback), _user_data(user_data) {}
  Task(const Task&) = delete;
  ~Task();

  /// Attaches the task to its owner's home thread.
  void initialize(Element* owner, bool schedule);
  bool initialized() const { return _thread != nullptr; }
  Element* element() const { return _owner; }
  int home_thread_id() const;
  /// Only while the graph is being initialized, or from a handler.
  void move_thread(int thread_id);

  bool scheduled() const { return __atomic_load_n(&_scheduled, __ATOMIC_RELAXED); }
  /// From any thread.
  void reschedule();
  /// Only from the task's own run.
  void fast_reschedule() { __atomic_store_n(&_scheduled, true, __ATOMIC_RELAXED); }
  void unschedule() { __atomic_store_n(&_scheduled, false, __ATOMIC_RELAXED); }

  int tickets() const { return _tickets; }
  void set_tickets(int tickets) {
    _tickets = tickets < 1 ? 1 : tickets > MAX_TICKETS ? MAX_TICKETS : tickets;
  }

 private:
  friend class RouterThread;
  bool fire() { return likely(_tickets == DEFAULT_TICKETS) ? run_once() : run_share(); }
  /// Runs as often as the tickets saved up allow, for as long as the task schedules itself again.
  bool run_share() {
    bool worked = false;
    for (_saved_tickets += _tickets; _saved_tickets >= DEFAULT_TICKETS;) {
      _saved_tickets -= DEFAULT_TICKETS;
      worked |= run_once();
      if (__atomic_exchange_n(&_scheduled, false, __ATOMIC_ACQ_REL)) continue;
      _saved_tickets %= DEFAULT_TICKETS;
      return worked;
    }
    fast_reschedule();
    return worked;
  }
  bool run_once() {
    return _callback ? _callback(this, _user_data) : static_cast<Element*>(_user_data)->run_task(this);
  }

  bool _scheduled = false;
  int _tickets = DEFAULT_TICKETS, _saved_tickets = 0;
  TaskCallback _callback = nullptr;
  void* _user_data;
  Element* _owner = nullptr;
  RouterThread* _thread = nullptr;
};
