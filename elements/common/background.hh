// Work that a handler starts, and that is too slow for a forwarding thread.
#pragma once

#include <sched.h>
#include <cstring>
#include <future>
#include <string>

namespace flowkeel {

// `work` returns what went wrong, or an empty string. Throws std::system_error if no thread can be started.
template <class Work>
std::shared_future<std::string> in_background(Work work) {
  return std::async(std::launch::async, [work = std::move(work)] {
    // The forwarding thread that started this one may be pinned, and needs its processor.
    cpu_set_t any;
    std::memset(&any, 0xff, sizeof any);
    sched_setaffinity(0, sizeof any, &any);
    return work();
  });
}

// "pending", "done", or "failed: " and the cause.
inline std::string status_of(const std::shared_future<std::string>& work) {
  if (!work.valid()) return "done";
  if (work.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return "pending";
  return work.get().empty() ? "done" : "failed: " + work.get();
}

}  // namespace flowkeel
