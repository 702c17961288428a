// One thread's loop: descriptors, then each scheduled task once, then timers.
#pragma once
#include <click/master.hh>

#include "driver/runtime/selector.hh"
#include "driver/runtime/timer_heap.hh"

class RouterThread {
 public:
  RouterThread(Master* master, int id, bool shared)
      : _master(master), _id(id), _shared(shared), _timers(shared) {}

  /// Null outside run().
  static RouterThread* current() { return _current; }
  int thread_id() const { return _id; }
  Master* master() const { return _master; }

  /// Returns once the master stops or recalls its threads.
  void run();
  /// Call after giving the thread work, in case it sleeps.
  void wake();

  // Only before run(), from the thread itself, or under a Master::Exclusive.
  void add_task(Task* task) { _tasks.push_back(task); }
  void remove_task(Task* task) { std::erase(_tasks, task); }

  /// One router's share of the thread.
  struct Work {
    Vector<Task*> tasks;
    Vector<Timer*> timers;
    Vector<flowkeel::driver::Selector::Watch> watches;
  };
  /// None of it runs until it is resumed.
  Work suspend(const Router* router);
  void resume(const Work& work);

  /// The time in rounds in which a task had work. Under a Master::Exclusive.
  Timestamp busy_time() const { return _busy_time; }

  flowkeel::driver::TimerHeap& timers() { return _timers; }
  flowkeel::driver::Selector& selector() { return _selector; }

 private:
  friend class Master::Exclusive;

  bool has_scheduled_task() const;
  void poll();
  void sleep();
  void pass_simulated_time(bool busy);
  bool run_tasks();
  void run_timers(Timestamp due);

  static constinit inline thread_local RouterThread* _current = nullptr;
  /// Held by whoever has, or is getting, a Master::Exclusive.
  static inline std::mutex _exclusive;

  Master* _master;
  int _id;
  bool _shared;
  Vector<Task*> _tasks;
  flowkeel::driver::TimerHeap _timers;
  flowkeel::driver::Selector _selector;
  unsigned _busy_rounds = 0;
  Timestamp _busy_time;

  /// Held while this thread may be inside an element.
  std::mutex _working;
  std::atomic<bool> _pause_wanted = false;
  std::atomic<bool> _sleeping = false;
};
