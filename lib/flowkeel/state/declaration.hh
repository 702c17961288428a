// How an element declares its state, and how a chain finds it.
#pragma once

#include <flowkeel/state/partition.hh>

#include <string_view>

namespace flowkeel {

// One element's declared state. On its own it is local and unprotected; a chain may claim it.
class State {
 public:
  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  // Call from configure(). `router` tells apart graphs that share a process.
  void open(const void* router, std::string element);
  // `object` must live as long as this State.
  void declare(std::string field, Object& object);

  Partition& partition() const { return *partition_; }
  // False while this node is a replica or a spare. Writes then have no effect.
  bool active() const { return partition_->writable(); }

  // A chain keeps time and expires for the state it has claimed. Other state needs these two calls.
  void set_time(Millis now) { own_.set_time(now); }
  void expire() {
    if (!claimed()) own_.expire();
  }
  bool claimed() const { return partition_ != &own_; }

  // Moves the state of the element named `function`, or of all in the compound of that name, to `into`.
  // False if some of it has been claimed before.
  static bool claim(const void* router, std::string_view function, Partition& into);

 private:
  Partition own_;
  Partition* partition_ = &own_;
  const void* router_ = nullptr;
  std::string element_;
  std::vector<std::pair<std::string, Object*>> fields_;
};

}  // namespace flowkeel
