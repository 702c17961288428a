// Lets a task sleep while the queues that it pulls from are empty, or those that it pushes to are full.
#pragma once
#include <click/task.hh>

class Notifier;

/// Active while a pull (or push) may succeed. A task that finds it inactive is woken when that changes.
class NotifierSignal {
 public:
  bool active() const;
  explicit operator bool() const { return active(); }
  /// Only in this driver: whether any path leads to a notifier.
  bool has_notifier() const { return !_notifiers.empty(); }

 private:
  friend class Notifier;
  Vector<const Notifier*> _notifiers;
  bool _always = true;
};

/// An element offers one by returning it from cast(EMPTY_NOTIFIER) or cast(FULL_NOTIFIER).
class Notifier {
 public:
  static constexpr char EMPTY_NOTIFIER[] = "Notifier.EMPTY";
  static constexpr char FULL_NOTIFIER[] = "Notifier.FULL";

  /// The signal is always active if some path ends in an element without a notifier.
  static NotifierSignal upstream_empty_signal(Element* element, int port, Task* listener = nullptr);
  static NotifierSignal downstream_full_signal(Element* element, int port, Task* listener = nullptr);

  int initialize(const char* /*name*/, Router*) { return 0; }
  bool active() const { return __atomic_load_n(&_active, __ATOMIC_SEQ_CST); }

 protected:
  bool _active = true;
  Vector<Task*> _listeners;

 private:
  static NotifierSignal search(Element* element, bool downstream, int port, Task* listener);
};

class ActiveNotifier : public Notifier {
 public:
  void wake() {
    if (active()) return;
    __atomic_store_n(&_active, true, __ATOMIC_SEQ_CST);
    for (Task* task : _listeners) task->reschedule();
  }
  /// If another thread may call wake(), look at the condition again afterwards.
  void sleep() { __atomic_store_n(&_active, false, __ATOMIC_SEQ_CST); }
  void set_active(bool active) { active ? wake() : sleep(); }
};
