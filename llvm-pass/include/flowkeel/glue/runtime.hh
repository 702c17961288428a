// Takes an instrumented element through its life: finds its state, declares it, and starts it.
#pragma once

#include <flowkeel/glue/handlers.hh>
#include <flowkeel/glue/scheduling.hh>

namespace flowkeel::glue {

class Runtime : public Instance {
 public:
  static Runtime& of(const void* element) { return static_cast<Runtime&>(*Instance::of(element)); }

  explicit Runtime(void* memory) {
    element = static_cast<Element*>(memory);
    if (kAudit) lock = &package_lock;
  }
  ~Runtime() {
    if (this_thread.instance == this) this_thread.instance = nullptr;
    std::erase_if(owners(), [&](const Owner& owner) { return owner.runtime == this; });
    for (unsigned slot : owned_) global_variables[slot] = nullptr;
    for (const Owner& owner : owners()) global_variables[owner.slot] = owner.variable;
  }

  // The code that the plugin writes calls these, before the element is constructed.

  void member(unsigned slot, const char* name, size_t offset, const annotated::Type& type) {
    members.resize(std::max<size_t>(members.size(), slot + 1));
    members[slot] = &add(name, at<void>(offset), type);
  }
  void timer(size_t offset) { alarms.add(at<Timer>(offset), nullptr); }
  void task(size_t offset) { alarms.add(nullptr, at<Task>(offset)); }
  void global(unsigned slot, const char* name, void* address, const annotated::Type& type) {
    if (address == nullptr) return;
    globals_.push_back({slot, name, address, &type});
    lock = &package_lock;
  }
  // For a soft global, which has only to be locked.
  void uses(const void* global) {
    if (global != nullptr) lock = &package_lock;
  }

  void declare() {
    if (std::exchange(declared_, true)) return;
    state.open(element->router(), element->name().c_str());
    state.declare_ordered();
    lock->expect(click_max_cpu_ids(), state.shards());
    for (const Global& global : globals_) share(global);
    for (const auto& variable : variables) variable->declare(state);
    state.declare("(clock)", clock);
    alarms.declare();
    handlers.declare();
  }

  int check_globals(ErrorHandler* errh) const {
    for (const Owner& owner : owners()) {
      if (std::ranges::count(shared, owner.variable) == 0) continue;
      if (!state.claimed() && !owner.runtime->state.claimed()) continue;
      if (&owner.variable->partition() == &clock.partition()) continue;
      return errh->error("'%s' is also used by '%s', which is not in the same function; make it a member",
                         owner.variable->name().c_str(), owner.runtime->element->name().c_str());
    }
    return 0;
  }

  // What sets an element up is neither locked nor logged.
  int check_not_running(ErrorHandler* errh) const {
    if (!started_ || !state.claimed()) return 0;
    return errh->error("a protected element cannot be reconfigured, since its other copies would not be");
  }

  void start() {
    if (std::exchange(started_, true)) return;
    alarms.start();
    for (const auto& variable : variables) variable->start();
  }

  Alarms alarms{*this};
  Handlers handlers{*this};

 private:
  struct Global {
    unsigned slot;
    const char* name;
    void* address;
    const annotated::Type* type;
  };
  // In each graph, the first element that uses a global declares it.
  struct Owner {
    unsigned slot;
    Runtime* runtime;
    Variable* variable;
  };
  // Never destroyed: a host may delete its elements after static destructors have run.
  static std::vector<Owner>& owners() {
    static auto* all = new std::vector<Owner>;
    return *all;
  }

  template <class T>
  T* at(size_t offset) const {
    return reinterpret_cast<T*>(reinterpret_cast<char*>(element) + offset);
  }
  Variable& add(const char* name, void* address, const annotated::Type& type) {
    return *variables.emplace_back(std::make_unique<Variable>(name, address, type, clock, kAudit));
  }
  void share(const Global& global) {
    for (const Owner& owner : owners()) {
      if (owner.slot == global.slot && owner.runtime->element->router() == element->router())
        return shared.push_back(owner.variable);
    }
    global_variables[global.slot] = &add(global.name, global.address, *global.type);
    owners().push_back({global.slot, this, global_variables[global.slot]});
    owned_.push_back(global.slot);
  }

  std::vector<Global> globals_;
  std::vector<unsigned> owned_;
  bool declared_ = false;
  bool started_ = false;
};

inline Handlers& Handlers::of(Element* element) { return Runtime::of(element).handlers; }

// A copy must be able to take a local static's value before the function has ever run.
template <class T>
void* constructed(void* address, char* guard) {
  if (address != nullptr && guard != nullptr && std::exchange(*guard, 1) == 0) new (address) T();
  return address;
}

}  // namespace flowkeel::glue
