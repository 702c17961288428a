// The C library and the few free functions that elements take for granted.
#pragma once
#include <click/config.h>

#include <arpa/inet.h>

#include <cassert>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

/// Prints a line on standard error. Takes ErrorHandler's formats.
void click_chatter(const char* format, ...);

constexpr uint32_t CLICK_RAND_MAX = 0x7FFFFFFF;
/// Not for secrets. Under --simtime every run draws the same numbers.
uint32_t click_random();
uint32_t click_random(uint32_t low, uint32_t high);

/// The calling router thread, from 0, and how many there are.
unsigned click_current_cpu_id();
unsigned click_max_cpu_ids();

/// Milliseconds of the steady clock.
using click_jiffies_t = unsigned;
using click_jiffies_difference_t = int;
#define CLICK_HZ 1000
click_jiffies_t click_jiffies();
inline bool click_jiffies_less(click_jiffies_t a, click_jiffies_t b) {
  return static_cast<click_jiffies_difference_t>(a - b) < 0;
}

/// The processor's cycle counter, or nanoseconds where there is none.
using click_cycles_t = uint64_t;
click_cycles_t click_get_cycles();
