// How an element declares its state, and how a chain finds it.
#pragma once

#include <flowkeel/state/convergent.hh>
#include <flowkeel/state/journal.hh>
#include <flowkeel/state/partition.hh>

#include <mutex>
#include <string_view>

namespace flowkeel {

// The shard whose transaction this thread is running; 0 outside any.
extern thread_local constinit unsigned current_shard;

// Something other than a packet that changes state: a timer, a task or a write handler.
class Input {
 public:
  virtual ~Input() = default;
  virtual void run(Bytes argument) = 0;
};

// Under rollback recovery, puts inputs in sequence with the packets and logs them.
class Sequencer {
 public:
  virtual ~Sequencer() = default;
  // Every copy must add the same inputs in the same order.
  virtual void add(const std::string& name, Input& input) = 0;
  virtual bool perform(Input& input, Bytes argument) = 0;
  virtual bool serving() const = 0;
  virtual bool recovering() const = 0;
};

// Calls its argument while none of a chain's shards runs.
using Pause = std::function<void(const std::function<void()>&)>;

// One element's declared state. On its own it is local and unprotected; a chain may claim it.
class State {
 public:
  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  // Call from configure(). `router` tells apart graphs that share a process.
  void open(const void* router, std::string element);
  // How the chain divides its flows, and into how many shards. Known once open() has been called.
  const Sharding& sharding() const { return sharding_; }
  unsigned shards() const { return sharding_.count(); }

  // One object for all shards, whose transactions then take turns. It must live as long as this State.
  void declare(std::string field, Object& object) { add(std::move(field), object, kShared); }
  // An object that only `shard` touches. Declare one for each shard, and choose by current_shard.
  void declare(std::string field, Object& object, unsigned shard) { add(std::move(field), object, shard); }
  // One that a Sharing element keeps equal with other instances'. Without one, it is ordinary state.
  void declare(const std::string& field, Convergent& object);
  void declare(std::string field, Input& input) { inputs_.emplace_back(std::move(field), &input); }
  // Says that the element guards all its objects with locks that each have an Order, so that under rollback
  // recovery threads need not take turns for it.
  void declare_ordered() { ordered_ = true; }

  // False while this node is a replica or a spare. Writes then have no effect.
  bool active() const;
  // Runs a declared input now, as a transaction of its own unless this thread is in one. False, with nothing run,
  // if the state is not active. The caller may hold no lock that a transaction takes.
  bool perform(Input& input, Bytes argument = {});
  // The same, in sequence with one shard's packets, for an input that touches that shard's objects.
  bool perform_on(unsigned shard, Input& input, Bytes argument = {});
  // For a timer: runs `action` in a transaction that is logged at once. A chain that cannot take one now leaves it out.
  void transact(const std::function<void()>& action) { transact_ ? transact_(action) : action(); }
  // Calls visit(name, object) for the convergent objects of `function`, or of all in the compound of that name.
  static void for_each_convergent(const void* router, std::string_view function,
                                  const std::function<void(const std::string&, Convergent&)>& visit);
  // Calls `action` while no shard runs. For handlers, during which Click and FastClick keep their other threads going.
  void at_rest(const std::function<void()>& action) const { pause_ ? pause_(action) : action(); }
  // While this is true a replay may have stopped halfway, holding locks. Handlers must then take none.
  bool recovering() const { return sequencer_ != nullptr && sequencer_->recovering(); }
  // For timers and tasks that touch shared objects. Packets and handlers need no lock.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() const {
    return mutex_ != nullptr ? std::unique_lock(*mutex_) : std::unique_lock<std::recursive_mutex>();
  }

  // A chain keeps time and expires for the state it has claimed. Other state needs these two calls.
  void set_time(Millis now) { own_.set_time(now); }
  void expire() {
    if (!claimed()) own_.expire();
  }
  // True under rollback recovery.
  bool is_sequenced() const { return sequencer_ != nullptr; }
  bool claimed() const { return partition_ != &own_; }

 private:
  friend class Claim;
  friend class Carrier;
  static constexpr unsigned kShared = ~0U;

  struct Field {
    std::string name;
    Object* object;
    unsigned shard;
  };

  // In the order in which they were opened.
  static std::vector<State*> all_of(const void* router);
  // Hosts number anonymous elements differently, so "f/Meter@3" becomes "f/Meter@".
  static std::string without_numbers(std::string_view name);
  void add(std::string field, Object& object, unsigned shard);
  bool has_shared_fields() const { return std::ranges::count(fields_, kShared, &Field::shard) > 0; }

  Partition own_;
  Partition* partition_ = &own_;
  std::recursive_mutex* mutex_ = nullptr;
  const void* router_ = nullptr;
  std::string element_;
  Sharding sharding_;
  std::vector<Field> fields_;
  std::vector<std::pair<std::string, Input*>> inputs_;
  Sequencer* sequencer_ = nullptr;
  std::vector<std::pair<std::string, Convergent*>> convergent_;
  Pause pause_;
  Pause transact_;
  bool ordered_ = false;
};

// A chain's claim to the state of the element named `function`, or of all in the compound of that name. It is
// made before they are configured, and taken up afterwards.
class Claim {
 public:
  Claim(const void* router, std::string function, Sharding sharding, Pause pause = {});
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

  bool covers(std::string_view element) const;
  // Whether another claim covers some of the same elements.
  bool contested() const;
  bool has_shared_objects() const;
  // Whether some of them have no ordered lock of their own.
  bool has_unordered_objects() const;
  // Whether the element has opened a State, even one with no objects.
  bool is_declared(std::string_view element) const;
  bool is_ordered(std::string_view element) const;

  // `shared` may be null if there are no shared objects.
  void take_up(std::span<Partition* const> shards, Partition* shared, std::recursive_mutex* mutex,
               Sequencer* sequencer = nullptr) const;
  // `transact` calls its argument in a transaction of the function's first shard.
  void offer_transactions(const Pause& transact) const;

 private:
  friend class State;

  template <class Test>
  bool any_state(Test test) const;

  const void* router_;
  std::string function_;
  Sharding sharding_;
  Pause pause_;
};

}  // namespace flowkeel
