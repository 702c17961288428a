// Events, the handlers that are subscribed to them, and the plans that connections with equal sets share.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

namespace flowkeel::tcp {

class Stream;

// The built-in ones. Events::define() gives others. docs/tcp-flows.md says when each comes.
enum Event : uint16_t {
  kStart,
  kSent,
  kRetransmission,
  kReceived,
  kNewData,
  kStateChange,
  kError,
  kEnd,
  kOrphan,
  kRaw,
};
inline constexpr size_t kBuiltInEvents = kRaw + 1;

// One handler of one event.
enum class Subscription : uint16_t {};
inline constexpr size_t kMostSubscriptions = 256;

struct EventSet {
  std::array<uint64_t, kMostSubscriptions / 64> words{};

  bool has(Subscription one) const { return (words[word(one)] & bit(one)) != 0; }
  void add(Subscription one) { words[word(one)] |= bit(one); }
  void remove(Subscription one) { words[word(one)] &= ~bit(one); }
  auto operator<=>(const EventSet&) const = default;
  void describe(auto& field) { field("events", words); }

 private:
  static size_t word(Subscription one) { return static_cast<size_t>(one) % kMostSubscriptions / 64; }
  static uint64_t bit(Subscription one) { return uint64_t{1} << static_cast<size_t>(one) % 64; }
};

// Filled in before any packet comes, and in the same order on every node.
class Events {
 public:
  using Filter = std::function<bool(Stream&)>;
  using Handler = std::function<void(Stream&)>;

  // An event that comes when `base` does and `filter` is true.
  Event define(Event base, Filter filter);
  // For every connection, until it unsubscribes.
  Subscription on(Event event, Handler handler);
  // For the connections that subscribe.
  Subscription offer(Event event, Handler handler);

  const EventSet& defaults() const { return defaults_; }
  bool too_many() const { return subscribers_.size() > kMostSubscriptions; }

 private:
  friend class Plan;

  struct Definition {
    Event base;
    Filter filter;
  };
  struct Subscriber {
    Event event;
    Handler handler;
  };

  std::vector<Definition> definitions_;
  std::vector<Subscriber> subscribers_;
  EventSet defaults_;
};

// A set's dependency trees, flattened. It has only the filters that lead to a handler in the set.
class Plan {
 public:
  Plan(const Events& events, const EventSet& set);

  bool wants(Event built_in) const { return starts_[built_in] != starts_[built_in + 1]; }
  void run(Event built_in, Stream& stream) const {
    for (size_t at = starts_[built_in], end = starts_[built_in + 1]; at < end;) {
      const Step& step = steps_[at++];
      if (step.handler != nullptr) {
        (*step.handler)(stream);
      } else if (!(*step.filter)(stream)) {
        at = step.otherwise;
      }
    }
  }

 private:
  struct Step {
    const Events::Handler* handler;
    const Events::Filter* filter;
    size_t otherwise;
  };

  void add_tree(const Events& events, const EventSet& set, Event root);

  std::vector<Step> steps_;
  std::array<size_t, kBuiltInEvents + 1> starts_{};
};

// Sets are compared whole, so two never share a plan by chance.
class Plans {
 public:
  // A connection's soft pointer to its plan.
  struct Shortcut {
    const Plan* plan = nullptr;
    uint64_t generation = 0;
  };

  explicit Plans(const Events& events);

  const Plan& of(const EventSet& set, Shortcut& shortcut) {
    if (shortcut.generation != generation_) [[unlikely]]
      shortcut = {&plans_.try_emplace(set, events_, set).first->second, generation_};
    return *shortcut.plan;
  }
  // Forgets them all if there are too many. No plan may be running.
  void tidy();
  size_t size() const { return plans_.size(); }

 private:
  const Events& events_;
  std::map<EventSet, Plan> plans_;
  uint64_t generation_;
};

}  // namespace flowkeel::tcp
