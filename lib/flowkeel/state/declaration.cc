#include <flowkeel/state/declaration.hh>

#include <mutex>

namespace flowkeel {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<State*> states;
};

Registry& registry() {
  // Never destroyed: a host may delete its elements after static destructors have run.
  static auto* instance = new Registry;
  return *instance;
}

// Hosts number anonymous elements differently, so "f/Meter@3" becomes "f/Meter@".
std::string without_numbers(std::string_view name) {
  std::string result;
  for (char c : name) {
    if (c < '0' || c > '9' || !result.ends_with('@')) result += c;
  }
  return result;
}

}  // namespace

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
}

void State::declare(std::string field, Object& object) {
  own_.add(field, object);
  fields_.emplace_back(std::move(field), &object);
}

bool State::claim(const void* router, std::string_view function, Partition& into) {
  std::lock_guard lock(registry().mutex);
  std::vector<std::pair<std::string, Object*>> found;
  for (State* state : registry().states) {
    std::string_view name = state->element_;
    if (state->router_ != router || !name.starts_with(function)) continue;
    name.remove_prefix(function.size());
    if (!name.empty() && name[0] != '/') continue;
    if (state->claimed()) return false;
    state->partition_ = &into;
    for (auto& [field, object] : state->fields_)
      found.emplace_back(without_numbers(name) + "." + field, object);
  }
  std::stable_sort(found.begin(), found.end(), [](auto& a, auto& b) { return a.first < b.first; });
  for (auto& [name, object] : found) into.add(name, *object);
  return true;
}

}  // namespace flowkeel
