// Time and randomness: the two things that --simtime makes repeatable.
#include "driver/api/clock.hh"

namespace {

constinit Timestamp simulated_time;  // zero in real time

struct RecentTime {
  Timestamp steady;
  Timestamp wall;  // zero until asked for
};
constinit thread_local RecentTime recent_time;

Timestamp read_clock(clockid_t id) {
  if (simulated_time) return simulated_time;
  timespec time;
  clock_gettime(id, &time);
  return time;
}

}  // namespace

namespace flowkeel::driver::clock {

Timestamp refresh() {
  recent_time = {Timestamp::now_steady(), {}};
  return recent_time.steady;
}

void simulate() { simulated_time = Timestamp::make_sec(1'000'000'000); }
bool simulated() { return bool(simulated_time); }
void advance_to(Timestamp when) { simulated_time = std::max(simulated_time, when); }

}  // namespace flowkeel::driver::clock

Timestamp Timestamp::now() { return read_clock(CLOCK_REALTIME); }
Timestamp Timestamp::now_steady() { return read_clock(CLOCK_MONOTONIC); }
Timestamp Timestamp::recent_steady() { return recent_time.steady ? recent_time.steady : now_steady(); }

Timestamp Timestamp::recent() {
  if (!recent_time.wall || !recent_time.steady) recent_time.wall = now();
  return recent_time.wall;
}

click_jiffies_t click_jiffies() { return Timestamp::now_steady().msecval(); }

click_cycles_t click_get_cycles() {
#ifdef __x86_64__
  if (!simulated_time) return __builtin_ia32_rdtsc();
#endif
  return Timestamp::now_steady().nsecval();
}

uint32_t click_random() {
  static thread_local unsigned short state[3];
  static thread_local bool seeded = false;
  if (!seeded && !simulated_time) arc4random_buf(state, sizeof state);
  seeded = true;
  return static_cast<uint32_t>(nrand48(state));
}

uint32_t click_random(uint32_t low, uint32_t high) {
  if (high <= low) return low;
  const uint64_t draw = uint64_t{click_random()} << 31 | click_random();
  return low + static_cast<uint32_t>(draw % (uint64_t{high} - low + 1));
}
