// Where the three hosts differ.
#pragma once

#include <click/config.h>

#include <click/element.hh>
#include <click/error.hh>
#include <click/router.hh>
#include <click/task.hh>
#include <click/timer.hh>
#if !FLOWKEEL_DRIVER
#include <click/package.hh>
#endif

#include <vector>

namespace flowkeel::glue {

// No host says what a timer or a task calls. An explicit instantiation may name a private member, and this
// one defines a function that reaches it.
template <class Tag, auto Member>
struct Reveal {
  template <class Class>
  static auto& in(Class& object) {
    return object.*Member;
  }
  friend auto revealed(Tag) { return Reveal(); }
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define FLOWKEEL_REVEAL(name, Class, member)          \
  struct name##_tag {};                               \
  auto revealed(name##_tag);                          \
  template struct Reveal<name##_tag, &Class::member>; \
  inline auto& name(Class& object) { return revealed(name##_tag()).in(object); }
// NOLINTEND(bugprone-macro-parentheses)

#if FLOWKEEL_DRIVER

FLOWKEEL_REVEAL(timer_callback, Timer, _callback)
FLOWKEEL_REVEAL(timer_data, Timer, _user_data)
FLOWKEEL_REVEAL(task_callback, Task, _callback)
FLOWKEEL_REVEAL(task_data, Task, _user_data)
FLOWKEEL_REVEAL(handler_flags, Handler, _flags)

// Copies, to be called from inside the originals, which stop other threads if need be.
inline std::vector<Handler> handlers_of(const Element* element) {
  std::vector<Handler> handlers;
  for (const Handler* handler : Router::handlers(element))
    handler_flags(handlers.emplace_back(*handler)) |= Handler::f_nonexclusive;
  return handlers;
}

template <class Class>
void export_class() {
  driver::export_element(driver::make_element<Class>, driver::prepare_element<Class>);
}
inline void provide(const char*) {}
inline void withdraw(const char*) {}

#else

FLOWKEEL_REVEAL(timer_hook, Timer, _hook)
FLOWKEEL_REVEAL(timer_data, Timer, _thunk)
FLOWKEEL_REVEAL(task_callback, Task, _hook)
FLOWKEEL_REVEAL(task_data, Task, _thunk)
inline TimerCallback timer_callback(Timer& timer) { return timer_hook(timer).callback; }

inline std::vector<Handler> handlers_of(const Element* element) {
  Vector<int> numbers;
  Router::element_hindexes(element, numbers);
  std::vector<Handler> handlers;
  for (int number : numbers) handlers.push_back(*Router::handler(element->router(), number));
  return handlers;
}

static std::vector<int> exported_types;

template <class Class>
void export_class() {
  Class::static_initialize();
  auto make = [](uintptr_t) -> Element* { return new Class; };
  exported_types.push_back(click_add_element_type(std::unique_ptr<Element>(make(0))->class_name(), make, 0));
}
inline void provide(const char* package) { click_provide(package); }

inline void withdraw(const char* package) {
  for (int type : std::exchange(exported_types, {})) click_remove_element_type(type);
  click_unprovide(package);
}

#endif

}  // namespace flowkeel::glue
