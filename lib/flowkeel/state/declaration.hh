// How an element declares its state, and how a chain finds it.
#pragma once

#include <flowkeel/state/partition.hh>

#include <mutex>
#include <string_view>

namespace flowkeel {

// The shard whose transaction this thread is running; 0 outside any.
extern thread_local constinit unsigned current_shard;

// One element's declared state. On its own it is local and unprotected; a chain may claim it.
class State {
 public:
  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  // Call from configure(). `router` tells apart graphs that share a process.
  void open(const void* router, std::string element);
  // Into how many shards the chain divides its flows. Known once open() has been called.
  unsigned shards() const { return shards_; }

  // One object for all shards, whose transactions then take turns. It must live as long as this State.
  void declare(std::string field, Object& object) { add(std::move(field), object, kShared); }
  // An object that only `shard` touches. Declare one for each shard, and choose by current_shard.
  void declare(std::string field, Object& object, unsigned shard) { add(std::move(field), object, shard); }

  // False while this node is a replica or a spare. Writes then have no effect.
  bool active() const { return partition_->writable(); }
  // For timers and tasks that touch shared objects. Packets and handlers need no lock.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() const {
    return mutex_ != nullptr ? std::unique_lock(*mutex_) : std::unique_lock<std::recursive_mutex>();
  }

  // A chain keeps time and expires for the state it has claimed. Other state needs these two calls.
  void set_time(Millis now) { own_.set_time(now); }
  void expire() {
    if (!claimed()) own_.expire();
  }
  bool claimed() const { return partition_ != &own_; }

 private:
  friend class Claim;
  static constexpr unsigned kShared = ~0U;

  struct Field {
    std::string name;
    Object* object;
    unsigned shard;
  };

  void add(std::string field, Object& object, unsigned shard);

  Partition own_;
  Partition* partition_ = &own_;
  std::recursive_mutex* mutex_ = nullptr;
  const void* router_ = nullptr;
  std::string element_;
  unsigned shards_ = 1;
  std::vector<Field> fields_;
};

// A chain's claim to the state of the element named `function`, or of all in the compound of that name. It is
// made before they are configured, and taken up afterwards.
class Claim {
 public:
  Claim(const void* router, std::string function, unsigned shards);
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

  bool covers(std::string_view element) const;
  // Whether another claim covers some of the same elements.
  bool contested() const;
  bool has_shared_objects() const;

  // `shared` may be null if there are no shared objects.
  void take_up(std::span<Partition* const> shards, Partition* shared, std::recursive_mutex* mutex) const;

 private:
  friend class State;

  const void* router_;
  std::string function_;
  unsigned shards_;
};

}  // namespace flowkeel
