// DPDK's environment, for code that does not see DPDK's headers.
#pragma once
#include <click/error.hh>
#include <click/vector.hh>

#include "driver/dpdk/advice.hh"

namespace flowkeel::driver {

/// Returns the number of cores, or a negative error.
int start_dpdk(const Vector<String>& arguments, ErrorHandler* errh);
bool dpdk_started();
const EalStart& dpdk_start_record();
/// Calls run(id, shared) on the first `count` cores, with 0 on this one, and waits for them all.
void run_on_dpdk_cores(int count, void (*run)(int id, void* shared), void* shared);
/// Closes every port. No packet may be left. Does nothing if DPDK never started.
void stop_dpdk();

}  // namespace flowkeel::driver
