#include "driver/runtime/threads.hh"

#include <barrier>
#include <thread>

#include "driver/dpdk/eal.hh"
#include "driver/runtime/router_thread.hh"

namespace flowkeel::driver {
namespace {

struct Crew {
  Master& master;
  std::function<void()> meanwhile;
  std::barrier<> meeting{master.nthreads()};
  // One thread decides for all. A signal might come between two threads' looks at the master.
  bool finished = false;

  void work(int id) {
    do {
      master.thread(id)->run();
      meeting.arrive_and_wait();
      if (id == 0) {
        finished = master.stopping();
        master.end_recall();
        if (!finished) meanwhile();
      }
      meeting.arrive_and_wait();
    } while (!finished);
  }
};

}  // namespace

bool run_threads(Master& master, std::function<void()> meanwhile, ErrorHandler* errh) {
  Crew crew{master, std::move(meanwhile)};
  if (dpdk_started()) {
    const auto work = [](int id, void* shared) { static_cast<Crew*>(shared)->work(id); };
    run_on_dpdk_cores(master.nthreads(), work, &crew);
    return true;
  }
  std::vector<std::jthread> workers;
  bool all_started = true;
  for (int id = 1; id < master.nthreads(); ++id) {
    try {
      workers.emplace_back(&Crew::work, &crew, id);
    } catch (const std::system_error& failure) {
      if (std::exchange(all_started, false)) errh->error("cannot start thread %d: %s", id, failure.what());
      master.stop();
      crew.meeting.arrive_and_drop();
    }
  }
  crew.work(0);
  return all_started;
}

}  // namespace flowkeel::driver
