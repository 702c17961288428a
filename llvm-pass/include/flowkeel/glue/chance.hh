// Clocks, and sources of random bytes. Those that only return a number need nothing here: the pass observes
// it.
#pragma once

#include <flowkeel/glue/hooks.hh>

#include <sys/random.h>
#include <sys/time.h>
#include <unistd.h>

#include <chrono>

namespace flowkeel::glue {

inline int64_t element_time(Clock::Scale scale, int64_t local) {
  return this_thread.instance != nullptr ? this_thread.instance->clock.read(scale, local) : observed(local);
}

inline Timestamp from_nanoseconds(int64_t count) {
  return Timestamp::make_nsec(Timestamp::value_type{count});
}
inline Timestamp wall(const Timestamp& local) { return from_nanoseconds(observed<int64_t>(local.nsecval())); }

inline Timestamp steady(const Timestamp& local) {
  return from_nanoseconds(element_time(Clock::kNanoseconds, local.nsecval()));
}

FLOWKEEL_REPLACES("Timestamp::now") static Timestamp now() { return wall(Timestamp::now()); }
FLOWKEEL_REPLACES("Timestamp::recent") static Timestamp recent() { return wall(Timestamp::recent()); }
FLOWKEEL_REPLACES("Timestamp::now_steady") static Timestamp now_steady() {
  return steady(Timestamp::now_steady());
}

FLOWKEEL_REPLACES("Timestamp::recent_steady") static Timestamp recent_steady() {
  return steady(Timestamp::recent_steady());
}

FLOWKEEL_REPLACES("Timestamp::assign_now") static void assign_now(Timestamp* time) { *time = now(); }
FLOWKEEL_REPLACES("Timestamp::assign_recent") static void assign_recent(Timestamp* time) { *time = recent(); }
FLOWKEEL_REPLACES("Timestamp::assign_now_steady") static void assign_steady(Timestamp* time) {
  *time = now_steady();
}

FLOWKEEL_REPLACES("Timestamp::assign_recent_steady") static void assign_recent_steady(Timestamp* time) {
  *time = recent_steady();
}

FLOWKEEL_REPLACES("click_jiffies") static click_jiffies_t jiffies() {
  return now_steady().nsecval() / (1'000'000'000 / CLICK_HZ);
}
FLOWKEEL_REPLACES("click_timestamp_jiffies") static click_jiffies_t fastclick_jiffies(void*) {
  return jiffies();
}

FLOWKEEL_HOOK("cycles") uint64_t hook_cycles(uint64_t local) { return element_time(Clock::kCycles, local); }
FLOWKEEL_REPLACES("click_get_cycles") static click_cycles_t cycles() {
  return hook_cycles(click_get_cycles());
}

FLOWKEEL_REPLACES("std::chrono::_V2::steady_clock::now") static auto chrono_steady() {
  return std::chrono::steady_clock::time_point(std::chrono::nanoseconds(now_steady().nsecval()));
}

FLOWKEEL_REPLACES("clock_gettime") static int get_time(clockid_t id, timespec* time) {
  if (id == CLOCK_MONOTONIC || id == CLOCK_MONOTONIC_COARSE || id == CLOCK_MONOTONIC_RAW ||
      id == CLOCK_BOOTTIME) {
    Timestamp reading = now_steady();
    *time = {reading.sec(), reading.nsec()};
    return 0;
  }
  int result = observed(clock_gettime(id, time));
  if (result == 0) observe(time, sizeof *time);
  return result;
}

FLOWKEEL_REPLACES("timespec_get") static int get_timespec(timespec* time, int base) {
  return base == TIME_UTC && get_time(CLOCK_REALTIME, time) == 0 ? base : 0;
}

FLOWKEEL_REPLACES("gettimeofday") static int get_time_of_day(timeval* time, void* zone) {
  int result = gettimeofday(time, zone);
  observe(time, sizeof *time);
  return result;
}

FLOWKEEL_REPLACES("time") static time_t get_seconds(time_t* copy) {
  time_t seconds = observed(time(nullptr));
  return copy != nullptr ? *copy = seconds : seconds;
}

FLOWKEEL_REPLACES("getrandom") static ssize_t get_random(void* bytes, size_t size, unsigned flags) {
  ssize_t count = observed(getrandom(bytes, size, flags));
  if (count > 0) observe(bytes, count);
  return count;
}

FLOWKEEL_REPLACES("getentropy") static int get_entropy(void* bytes, size_t size) {
  int result = observed(getentropy(bytes, size));
  if (result == 0) observe(bytes, size);
  return result;
}

FLOWKEEL_REPLACES("arc4random_buf") static void get_arc4(void* bytes, size_t size) {
  arc4random_buf(bytes, size);
  observe(bytes, size);
}

}  // namespace flowkeel::glue
