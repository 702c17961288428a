#include <flowkeel/state/declaration.hh>

namespace flowkeel {

thread_local constinit unsigned current_shard = 0;

namespace {

struct Registry {
  std::mutex mutex;
  std::vector<State*> states;
  std::vector<Claim*> claims;
};

Registry& registry() {
  // Never destroyed: a host may delete its elements after static destructors have run.
  static auto* instance = new Registry;
  return *instance;
}

bool is_part_of(std::string_view element, std::string_view function) {
  return element.starts_with(function) &&
         (element.size() == function.size() || element[function.size()] == '/');
}

}  // namespace

std::string State::without_numbers(std::string_view name) {
  std::string result;
  for (char c : name) {
    if (c < '0' || c > '9' || !result.ends_with('@')) result += c;
  }
  return result;
}

std::vector<State*> State::all_of(const void* router) {
  std::lock_guard lock(registry().mutex);
  std::vector<State*> states = registry().states;
  std::erase_if(states, [&](const State* state) { return state->router_ != router; });
  return states;
}

State::~State() {
  std::lock_guard lock(registry().mutex);
  std::erase(registry().states, this);
}

void State::open(const void* router, std::string element) {
  std::lock_guard lock(registry().mutex);
  router_ = router;
  element_ = std::move(element);
  std::erase(registry().states, this);
  registry().states.push_back(this);
  for (const Claim* claim : registry().claims) {
    if (claim->router_ != router || !claim->covers(element_)) continue;
    sharding_ = claim->sharding_;
    pause_ = claim->pause_;
  }
}

void State::add(std::string field, Object& object, unsigned shard) {
  own_.add(field, object);
  fields_.push_back({std::move(field), &object, shard});
}

void State::declare(const std::string& field, Convergent& object) {
  object.declare([&](const std::string& suffix, Object& part) {
    add(field + suffix, part, shards() == 1 ? 0 : kShared);
  });
  convergent_.emplace_back(field, &object);
}

void State::for_each_convergent(const void* router, std::string_view function,
                                const std::function<void(const std::string&, Convergent&)>& visit) {
  std::vector<std::pair<std::string, Convergent*>> found;
  for (const State* state : all_of(router)) {
    if (!is_part_of(state->element_, function)) continue;
    for (const auto& [field, object] : state->convergent_)
      found.emplace_back(without_numbers(state->element_.substr(function.size())) + "." + field, object);
  }
  std::ranges::stable_sort(found, {}, &decltype(found)::value_type::first);
  for (const auto& [name, object] : found) visit(name, *object);
}

bool State::active() const {
  return sequencer_ != nullptr ? current_journal != nullptr || sequencer_->serving() : partition_->writable();
}

bool State::perform(Input& input, Bytes argument) {
  if (sequencer_ != nullptr && current_journal == nullptr) return sequencer_->perform(input, argument);
  auto held = lock();
  if (!active()) return false;
  input.run(argument);
  return true;
}

bool State::perform_on(unsigned shard, Input& input, Bytes argument) {
  bool done = false;
  at_rest([&] {
    unsigned outer = std::exchange(current_shard, shard);
    done = perform(input, argument);
    current_shard = outer;
  });
  return done;
}

Claim::Claim(const void* router, std::string function, Sharding sharding, Pause pause)
    : router_(router),
      function_(std::move(function)),
      sharding_(std::move(sharding)),
      pause_(std::move(pause)) {
  std::lock_guard lock(registry().mutex);
  registry().claims.push_back(this);
}

Claim::~Claim() {
  std::lock_guard lock(registry().mutex);
  std::erase(registry().claims, this);
}

bool Claim::covers(std::string_view element) const { return is_part_of(element, function_); }

bool Claim::contested() const {
  std::lock_guard lock(registry().mutex);
  return std::ranges::any_of(registry().claims, [&](const Claim* other) {
    return other != this && other->router_ == router_ &&
           (covers(other->function_) || other->covers(function_));
  });
}

template <class Test>
bool Claim::any_state(Test test) const {
  std::lock_guard lock(registry().mutex);
  return std::ranges::any_of(registry().states, [&](const State* state) {
    return state->router_ == router_ && covers(state->element_) && test(*state);
  });
}

bool Claim::has_shared_objects() const {
  return any_state([](const State& state) { return state.has_shared_fields(); });
}

bool Claim::has_unordered_objects() const {
  return any_state([](const State& state) { return !state.ordered_ && state.has_shared_fields(); });
}

bool Claim::is_declared(std::string_view element) const {
  return any_state([&](const State& state) { return state.element_ == element; });
}

bool Claim::is_ordered(std::string_view element) const {
  return any_state([&](const State& state) { return state.ordered_ && state.element_ == element; });
}

void Claim::offer_transactions(const Pause& transact) const {
  for (State* state : State::all_of(router_)) {
    if (covers(state->element_)) state->transact_ = transact;
  }
}

void Claim::take_up(std::span<Partition* const> shards, Partition* shared, std::recursive_mutex* mutex,
                    Sequencer* sequencer) const {
  std::lock_guard lock(registry().mutex);
  std::vector<State::Field> found;
  std::vector<std::pair<std::string, Input*>> inputs;
  for (State* state : registry().states) {
    if (state->router_ != router_ || !covers(state->element_)) continue;
    state->partition_ = shards[0];
    state->mutex_ = mutex;
    state->sequencer_ = sequencer;
    std::string prefix = State::without_numbers(state->element_.substr(function_.size())) + ".";
    for (const State::Field& field : state->fields_)
      found.push_back({prefix + field.name, field.object, field.shard});
    for (const auto& [name, input] : state->inputs_) inputs.emplace_back(prefix + name, input);
  }
  std::ranges::stable_sort(inputs, {}, &decltype(inputs)::value_type::first);
  for (const auto& [name, input] : inputs) {
    if (sequencer != nullptr) sequencer->add(name, *input);
  }
  std::ranges::stable_sort(found, {}, &State::Field::name);
  for (const State::Field& field : found) {
    (field.shard == State::kShared ? shared : shards[field.shard % shards.size()])
        ->add(field.name, *field.object);
  }
}

}  // namespace flowkeel
