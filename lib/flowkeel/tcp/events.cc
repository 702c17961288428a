#include <flowkeel/tcp/events.hh>

#include <atomic>

namespace flowkeel::tcp {
namespace {

constexpr size_t kMostPlans = 4096;

// Unique in the process, because a hot-swap hands connections to another tracker.
uint64_t next_generation() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

}  // namespace

Event Events::define(Event base, Filter filter) {
  definitions_.push_back({base, std::move(filter)});
  return static_cast<Event>(kBuiltInEvents + definitions_.size() - 1);
}

Subscription Events::offer(Event event, Handler handler) {
  subscribers_.push_back({event, std::move(handler)});
  return static_cast<Subscription>(subscribers_.size() - 1);
}

Subscription Events::on(Event event, Handler handler) {
  Subscription subscription = offer(event, std::move(handler));
  defaults_.add(subscription);
  return subscription;
}

Plan::Plan(const Events& events, const EventSet& set) {
  for (size_t event = 0; event < kBuiltInEvents; event++) {
    add_tree(events, set, static_cast<Event>(event));
    starts_[event + 1] = steps_.size();
  }
}

void Plan::add_tree(const Events& events, const EventSet& set, Event root) {
  for (size_t i = 0; i < events.subscribers_.size(); i++) {
    const auto& [event, handler] = events.subscribers_[i];
    if (event == root && set.has(static_cast<Subscription>(i))) steps_.push_back({&handler, nullptr, 0});
  }
  for (size_t i = 0; i < events.definitions_.size(); i++) {
    if (events.definitions_[i].base != root) continue;
    const size_t at = steps_.size();
    steps_.push_back({nullptr, &events.definitions_[i].filter, 0});
    add_tree(events, set, static_cast<Event>(kBuiltInEvents + i));
    steps_[at].otherwise = steps_.size();
    if (steps_.size() == at + 1) steps_.pop_back();
  }
}

Plans::Plans(const Events& events) : events_(events), generation_(next_generation()) {}

void Plans::tidy() {
  if (plans_.size() < kMostPlans) return;
  plans_.clear();
  generation_ = next_generation();
}

}  // namespace flowkeel::tcp
