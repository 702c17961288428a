// The handlers that Click gives an element with a task.
#pragma once
#include <click/args.hh>
#include <click/task.hh>

namespace flowkeel::driver {

/// `home_thread` cannot be written: the element's timers and descriptors would stay behind.
inline void add_task_handlers(Element* element, Task* task) {
  static constexpr auto as_task = [](void* data) { return static_cast<Task*>(data); };
  element->add_read_handler(
      "scheduled", [](Element*, void* data) { return String(as_task(data)->scheduled()); }, task);
  element->add_read_handler(
      "home_thread", [](Element*, void* data) { return String(as_task(data)->home_thread_id()); }, task);
  element->add_read_handler(
      "tickets", [](Element*, void* data) { return String(as_task(data)->tickets()); }, task);
  const auto set_tickets = [](const String& text, Element*, void* data, ErrorHandler* errh) {
    int tickets = 0;
    if (!BoundedIntArg(1, int{Task::MAX_TICKETS}).parse(cp_uncomment(text), tickets, errh))
      return ErrorHandler::error_result;
    as_task(data)->set_tickets(tickets);
    return 0;
  };
  element->add_write_handler("tickets", set_tickets, task);
}

}  // namespace flowkeel::driver
