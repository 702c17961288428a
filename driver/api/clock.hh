// The scheduler's side of Timestamp's clocks.
#pragma once
#include <click/timestamp.hh>

namespace flowkeel::driver::clock {

/// Reads the steady clock, and makes the reading this thread's Timestamp::recent_steady().
Timestamp refresh();

/// From here on, time starts at a fixed date and passes only by advance_to(). For one thread.
void simulate();
bool simulated();
void advance_to(Timestamp when);

}  // namespace flowkeel::driver::clock
