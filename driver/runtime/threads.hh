// Starts the router threads, and brings them together when the master recalls them.
#pragma once
#include <click/error.hh>
#include <click/master.hh>
#include <functional>

namespace flowkeel::driver {

/// Returns once the master stops. After each recall, `meanwhile` runs on this thread, with none inside an element.
/// If DPDK has started, the threads run on its cores.
bool run_threads(Master& master, std::function<void()> meanwhile, ErrorHandler* errh);

}  // namespace flowkeel::driver
