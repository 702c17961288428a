// What one instrumented element has beside its own members, and what a thread knows while it runs that
// element.
#pragma once

#include <click/config.h>

#include <click/element.hh>

#include <flowkeel/annotated/locks.hh>
#include <flowkeel/annotated/variable.hh>

#ifndef FLOWKEEL_AUDIT
#define FLOWKEEL_AUDIT 0
#endif

namespace flowkeel::glue {

using annotated::Change;
using annotated::Clock;
using annotated::ProtectingLock;
using annotated::Variable;

inline constexpr bool kAudit = FLOWKEEL_AUDIT;
inline constexpr size_t kMostGlobals = 256;

// A package is one translation unit, so each has its own of these.
static constinit ProtectingLock package_lock;
static constinit std::array<Variable*, kMostGlobals> global_variables{};

struct Instance {
  // An argument of add_data_handlers(), or the user data of a handler.
  struct Exposed {
    Variable* variable;
    const void* address;
    size_t size;
    bool writable;
  };

  // Its address is kept just ahead of the element.
  static Instance*& of(const void* element) {
    return static_cast<Instance**>(const_cast<void*>(element))[-1];
  }

  bool active() const {
    return (current_journal != nullptr && clock.partition().repeatable()) || state.active();
  }

  ProtectingLock own_lock;
  ProtectingLock* lock = &own_lock;
  Element* element = nullptr;
  std::vector<Variable*> members;  // by slot; null for another class's
  State state;
  Clock clock{[] { return int64_t{Timestamp::now_steady().nsecval()}; },
              [] { return static_cast<int64_t>(click_get_cycles()); }};
  std::vector<std::unique_ptr<Variable>> variables;
  std::vector<Variable*> shared;  // the globals that it uses
  std::vector<Exposed> exposed;
  uint64_t audit_failures = 0;
};

struct Thread {
  Instance* instance = nullptr;
  ProtectingLock* held = nullptr;
  bool in_batch = false;  // `held` is kept until the batch ends
};
static constinit thread_local Thread this_thread __attribute__((tls_model("initial-exec")));

inline void unprotect() {
  if (this_thread.held != nullptr) std::exchange(this_thread.held, nullptr)->release();
}

// Comes before whatever may wait, or run other elements. In a replay, another shard may then have this
// thread.
inline Thread leave() {
  unprotect();
  return std::exchange(this_thread, {});
}

inline void protect(ProtectingLock& lock) {
  if (this_thread.held == &lock) [[likely]]
    return;
  Thread before = leave();
  lock.acquire();
  this_thread = {before.instance, &lock, before.in_batch};
}

// Whether it is for a caller to release the protecting lock.
inline bool caller_protects() { return this_thread.held != nullptr || this_thread.in_batch; }

class Protection {
 public:
  explicit Protection(const Instance& instance) { protect(*instance.lock); }
  Protection(const Protection&) = delete;
  ~Protection() {
    if (!nested_) unprotect();
  }

 private:
  bool nested_ = caller_protects();
};

// Compares the element's state with what it was, and reports each change that has not been marked for the
// log.
inline void audit(Instance& instance, int entering) {
  static int entries = 0;
  Protection protection(instance);
  entries += entering;
  auto check = [&](Variable& variable) {
    if (variable.audit(entries == 0) == 0) return;
    instance.audit_failures++;
    click_chatter("%s: audit: '%s' changed, and the change was not logged", instance.element->name().c_str(),
                  variable.name().c_str());
  };
  for (const auto& variable : instance.variables) check(*variable);
  for (Variable* variable : instance.shared) check(*variable);
}

// Lasts while the host is calling the element.
class Entry {
 public:
  explicit Entry(Instance& instance)
      : instance_(instance), before_(std::exchange(this_thread.instance, &instance)) {
    if (current_journal == nullptr) turn_ = instance.state.lock();
    if (kAudit) audit(instance, 1);
  }
  Entry(const Entry&) = delete;
  ~Entry() {
    if (kAudit) audit(instance_, -1);
    this_thread.instance = before_;
  }

 private:
  Instance& instance_;
  Instance* before_;
  std::unique_lock<std::recursive_mutex> turn_;
};

}  // namespace flowkeel::glue
