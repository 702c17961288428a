// How elements written for Click start their tasks. Tasks here take equal turns.
#pragma once
#include <click/task.hh>

class ScheduleInfo {
 public:
  static void initialize_task(Element* owner, Task* task, bool schedule, ErrorHandler*) {
    task->initialize(owner, schedule);
  }
  static void initialize_task(Element* owner, Task* task, ErrorHandler*) { task->initialize(owner, true); }
  static void join_scheduler(Element* owner, Task* task, ErrorHandler*) { task->initialize(owner, true); }
};
