// The file descriptors that one thread watches.
#pragma once
#include <poll.h>

#include <atomic>
#include <click/element.hh>
#include <mutex>

#include "driver/runtime/file_descriptor.hh"

namespace flowkeel::driver {

class Selector {
 public:
  struct Watch {
    int fd, mask;
    Element* element;
  };

  Selector();

  /// From any thread. Fails if another element watches `fd` for the same event.
  int add(int fd, int mask, Element* element);
  int remove(int fd, int mask, const Element* element);
  /// Removes and returns all the watches of one router's elements.
  Vector<Watch> extract(const Router* router);

  bool empty() const { return _polled.size() == 1 && !_changed.load(std::memory_order_relaxed); }
  /// Returns whether a descriptor is ready. A null timeout never ends.
  bool wait(const timespec* timeout);
  /// Calls selected() for what the last wait() found.
  void dispatch();
  /// Ends the current or next wait(). Safe in a signal handler.
  void interrupt() const;

 private:
  int current_mask(const Watch& watch);

  FileDescriptor _wakeup;
  std::mutex _mutex;
  Vector<Watch> _watches;
  std::atomic<bool> _changed = false;
  // The thread's own copy of the watches, which stays as it is during wait() and dispatch().
  Vector<Watch> _polled_watches;
  Vector<pollfd> _polled;  // these, then the wake-up
};

}  // namespace flowkeel::driver
