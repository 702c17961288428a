// How elements written for Click start their tasks. Task::initialize() does the same here.
#pragma once
#include <click/task.hh>

class ScheduleInfo {
 public:
  /// The tickets that ScheduleInfo elements give to this element's tasks.
  static int query(const Element* element, ErrorHandler* errh = nullptr);
  static void initialize_task(Element* owner, Task* task, bool schedule, ErrorHandler*) {
    task->initialize(owner, schedule);
  }
  static void initialize_task(Element* owner, Task* task, ErrorHandler*) { task->initialize(owner, true); }
  static void join_scheduler(Element* owner, Task* task, ErrorHandler*) { task->initialize(owner, true); }
};
