// The handlers that Click gives an element with a task.
#include <click/args.hh>
#include <click/element.hh>
#include <click/error.hh>
#include <click/task.hh>

namespace {

Task* as_task(void* data) { return static_cast<Task*>(data); }

int write_tickets(const String& text, Element*, void* task, ErrorHandler* errh) {
  int tickets = 0;
  if (!BoundedIntArg(1, int{Task::MAX_TICKETS}).parse(cp_uncomment(text), tickets, errh))
    return ErrorHandler::error_result;
  as_task(task)->set_tickets(tickets);
  return 0;
}

int write_scheduled(const String& text, Element*, void* task, ErrorHandler* errh) {
  bool scheduled = false;
  if (!BoolArg().parse(cp_uncomment(text), scheduled)) return errh->error("expected true or false");
  scheduled ? as_task(task)->reschedule() : as_task(task)->unschedule();
  return 0;
}

}  // namespace

void Element::add_task_handlers(Task* task, NotifierSignal*, int flags, const String& prefix) {
  add_read_handler(
      prefix + "scheduled", [](Element*, void* data) { return String(as_task(data)->scheduled()); }, task);
  add_read_handler(
      prefix + "home_thread", [](Element*, void* data) { return String(as_task(data)->home_thread_id()); },
      task);
  add_read_handler(
      prefix + "tickets", [](Element*, void* data) { return String(as_task(data)->tickets()); }, task);
  if ((flags & TASKHANDLER_WRITE_SCHEDULED) != 0)
    add_write_handler(prefix + "scheduled", write_scheduled, task);
  if ((flags & TASKHANDLER_WRITE_TICKETS) != 0) add_write_handler(prefix + "tickets", write_tickets, task);
}
