// What instrumented code calls. The pass finds each function by its mark, and unused ones are dropped.
#pragma once

#include <flowkeel/glue/instance.hh>

// The pass inserts calls to this.
#define FLOWKEEL_HOOK(name) __attribute__((used, annotate("flowkeel.hook:" name))) static
// The user's code calls this in place of the function of that name that has the same signature.
#define FLOWKEEL_REPLACES(name) __attribute__((used, annotate("flowkeel.replaces:" name)))

// The pass puts an address in place of each call to these: that of a global, or null if the element that
// `make` makes never uses it; and that of a local static's guard, or null if it has none.
extern "C" void* flowkeel_global(unsigned variable, Element* (*make)());
extern "C" char* flowkeel_guard(unsigned variable);

namespace flowkeel::glue {

// With no element, `slot` is a global's, which may be used before any element owns it.
template <class Action>
void with_variable(const void* element, unsigned slot, bool global, Action action) {
  Variable* variable = global ? global_variables[slot] : Instance::of(element)->members[slot];
  if (!global || variable != nullptr) action(*variable);
}

FLOWKEEL_HOOK("read") void hook_read(const void* element, unsigned slot, bool global) {
  with_variable(element, slot, global, [](Variable& variable) { variable.read(); });
}

FLOWKEEL_HOOK("write")
void hook_write(const void* element, unsigned slot, bool global, Change change, const void* address,
                size_t size) {
  with_variable(element, slot, global, [&](Variable& variable) { variable.write(change, address, size); });
}

FLOWKEEL_HOOK("write_all") void hook_write_all(const void* element, unsigned slot, bool global) {
  with_variable(element, slot, global, [](Variable& variable) { variable.write_all(); });
}

FLOWKEEL_HOOK("expose")
void hook_expose(const void* element, unsigned slot, bool global, bool writable, const void* address,
                 size_t size) {
  with_variable(element, slot, global, [&](Variable& variable) {
    if (this_thread.instance != nullptr)
      this_thread.instance->exposed.push_back({&variable, address, size, writable});
  });
}

FLOWKEEL_HOOK("protect") void hook_protect(const void* element, bool global) {
  protect(global ? package_lock : *Instance::of(element)->lock);
}

FLOWKEEL_HOOK("unprotect") void hook_unprotect() { unprotect(); }
FLOWKEEL_HOOK("begin") bool hook_begin() { return caller_protects(); }

FLOWKEEL_HOOK("end") void hook_end(bool caller_protects) {
  if (!caller_protects) unprotect();
}

// A call through a pointer may lead to more of the element's own code, which needs its clock.
FLOWKEEL_HOOK("leave") uintptr_t hook_leave(bool may_be_own) {
  Thread before = leave();
  if (may_be_own) this_thread.instance = before.instance;
  return reinterpret_cast<uintptr_t>(before.instance) | before.in_batch;
}

FLOWKEEL_HOOK("come_back") void hook_come_back(uintptr_t before) {
  this_thread.instance = reinterpret_cast<Instance*>(before & ~uintptr_t{1});
  this_thread.in_batch = (before & 1) != 0;
}

FLOWKEEL_HOOK("observe") void hook_observe(void* value, size_t size) { observe(value, size); }

}  // namespace flowkeel::glue
