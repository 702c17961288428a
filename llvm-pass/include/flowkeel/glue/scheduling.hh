// The calls that schedule a Timer or a Task. One that belongs to some other element is left to the host.
#pragma once

#include <flowkeel/glue/alarms.hh>

namespace flowkeel::glue {

// `when` gets the last expiry and the element's time.
template <class When, class Otherwise>
void schedule(Timer* timer, When when, Otherwise otherwise) {
  Alarm* alarm = alarm_at[timer];
  if (alarm == nullptr) return otherwise();
  alarm->owner.edit(*alarm, [&](Alarms::Setting& setting) {
    setting = {when(setting.expiry, alarm->owner), 1};
  });
}

FLOWKEEL_REPLACES("Timer::schedule_at_steady")
FLOWKEEL_REPLACES("Timer::reschedule_at_steady")
static void schedule_at_steady(Timer* timer, const Timestamp& when) {
  schedule(
      timer, [&](int64_t, Alarms&) { return when.nsecval(); }, [&] { timer->schedule_at_steady(when); });
}

FLOWKEEL_REPLACES("Timer::schedule_after") static void schedule_after(Timer* timer, const Timestamp& delay) {
  schedule(
      timer, [&](int64_t, Alarms& owner) { return owner.now() + delay.nsecval(); },
      [&] { timer->schedule_after(delay); });
}

FLOWKEEL_REPLACES("Timer::schedule_at")
FLOWKEEL_REPLACES("Timer::reschedule_at") static void schedule_at(Timer* timer, const Timestamp& when) {
  schedule_after(timer, when - now());
}

// As on the hosts, periods that were missed over a second ago are skipped.
FLOWKEEL_REPLACES("Timer::reschedule_after")
static void reschedule_after(Timer* timer, const Timestamp& period) {
  auto next = [&](int64_t last, Alarms& owner) {
    int64_t time = owner.now();
    return last + period.nsecval() < time - 1'000'000'000 ? time : last + period.nsecval();
  };
  schedule(timer, next, [&] { timer->reschedule_after(period); });
}

FLOWKEEL_REPLACES("Timer::reschedule_after_sec")
static void reschedule_after_sec(Timer* timer, uint32_t period) {
  reschedule_after(timer, from_nanoseconds(int64_t{period} * 1'000'000'000));
}

FLOWKEEL_REPLACES("Timer::reschedule_after_msec")
static void reschedule_after_msec(Timer* timer, uint32_t period) {
  reschedule_after(timer, from_nanoseconds(int64_t{period} * 1'000'000));
}

inline void set_scheduled(const void* timer_or_task, bool scheduled) {
  if (Alarm* alarm = alarm_at[timer_or_task])
    alarm->owner.edit(*alarm, [&](Alarms::Setting& setting) { setting.scheduled = scheduled; });
}

FLOWKEEL_REPLACES("Timer::unschedule")
FLOWKEEL_REPLACES("Timer::clear") static void unschedule(Timer* timer) {
  alarm_at[timer] != nullptr ? set_scheduled(timer, false) : timer->unschedule();
}

FLOWKEEL_REPLACES("Timer::scheduled") static bool scheduled(const Timer* timer) {
  Alarm* alarm = alarm_at[timer];
  return alarm != nullptr ? alarm->owner.get(*alarm).scheduled != 0 : observed(timer->scheduled());
}

FLOWKEEL_REPLACES("Timer::expiry_steady") static const Timestamp& expiry_steady(const Timer* timer) {
  Alarm* alarm = alarm_at[timer];
  if (alarm == nullptr) return timer->expiry_steady();
  alarm->owner.get(*alarm);
  return alarm->expiry;
}

FLOWKEEL_REPLACES("Timer::expiry") static Timestamp expiry(const Timer* timer) {
  Timestamp when = expiry_steady(timer);
  return when ? when + now() - now_steady() : when;
}

FLOWKEEL_REPLACES("Task::reschedule")
FLOWKEEL_REPLACES("Task::strong_reschedule")
FLOWKEEL_REPLACES("Task::fast_reschedule") static void reschedule(Task* task) {
  alarm_at[task] != nullptr ? set_scheduled(task, true) : task->reschedule();
}

FLOWKEEL_REPLACES("Task::unschedule")
FLOWKEEL_REPLACES("Task::strong_unschedule") static void unschedule(Task* task) {
  set_scheduled(task, false);
  task->unschedule();
}

// A notifier may have woken it.
FLOWKEEL_REPLACES("Task::scheduled") static bool scheduled(const Task* task) {
  Alarm* alarm = alarm_at[task];
  return observed((alarm != nullptr && alarm->owner.get(*alarm).scheduled != 0) || task->scheduled());
}

}  // namespace flowkeel::glue
