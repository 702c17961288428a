#include "driver/dpdk/eal.hh"

#include <fcntl.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_launch.h>
#include <rte_mbuf.h>

#include <atomic>
#include <latch>

#include "driver/api/mbuf.hh"
#include "driver/dpdk/pool.hh"
#include "driver/runtime/file_descriptor.hh"

namespace flowkeel::driver {
namespace {

bool eal_started = false;
EalStart eal_record;

/// Returns what rte_eal_init() does, and keeps its log. Standard output belongs to the graph, so the log goes to
/// standard error and the pages of help that follow a bad argument go nowhere.
int initialize_eal(Vector<char*>& argv) {
  static std::atomic<bool> recording = true;
  const auto copy = [](void*, const char* bytes, size_t count) -> ssize_t {
    if (recording) eal_record.log.append(bytes, static_cast<int>(count));
    return static_cast<ssize_t>(fwrite(bytes, 1, count, stderr));
  };
  FILE* log = fopencookie(nullptr, "w", {nullptr, copy, nullptr, nullptr});
  rte_openlog_stream(log ? log : stderr);

  fflush(stdout);
  const FileDescriptor output(dup(STDOUT_FILENO)), nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
  if (output && nowhere) dup2(nowhere.get(), STDOUT_FILENO);
  const int parsed = rte_eal_init(argv.size() - 1, argv.data());
  fflush(stdout);
  if (output) dup2(output.get(), STDOUT_FILENO);

  rte_openlog_stream(stderr);
  recording = false;
  return parsed;
}

}  // namespace

int start_dpdk(const Vector<String>& arguments, ErrorHandler* errh) {
  // DPDK keeps pointers into its arguments.
  static Vector<String> words;
  static Vector<char*> argv;
  words = arguments;
  words.push_front("flowkeel-click");
  for (String& word : words) argv.push_back(word.mutable_data());
  argv.push_back(nullptr);

  eal_record.arguments = arguments;
  const int parsed = initialize_eal(argv);
  if (parsed < 0)
    return errh->error("DPDK did not start: %s", explain_eal_failure(eal_record, rte_errno).c_str());
  eal_started = true;
  if (parsed + 1 < words.size())
    return errh->error("'%s' is no DPDK argument; end those with --", argv[parsed + 1]);
  return static_cast<int>(rte_lcore_count());
}

bool dpdk_started() { return eal_started; }
const EalStart& dpdk_start_record() { return eal_record; }

void run_on_dpdk_cores(int count, void (*run)(int id, void* shared), void* shared) {
  struct Job {
    void (*run)(int, void*);
    int id;
    void* shared;
    std::latch* running;
  };
  const auto start = [](void* argument) {
    const Job* job = static_cast<Job*>(argument);
    job->run(job->id, job->shared);
    job->running->count_down();
    return 0;
  };
  // DPDK's own wait orders memory too, but ThreadSanitizer cannot see into it.
  std::latch running(count - 1);
  Vector<Job> jobs(count);
  unsigned core = -1;
  for (int id = 1; id < count; ++id) {
    core = rte_get_next_lcore(core, /*skip_main=*/1, /*wrap=*/0);
    jobs[id] = {run, id, shared, &running};
    rte_eal_remote_launch(start, &jobs[id], core);
  }
  run(0, shared);
  running.wait();
  rte_eal_mp_wait_lcore();
}

void stop_dpdk() {
  if (!eal_started) return;
  uint16_t port = 0;
  RTE_ETH_FOREACH_DEV(port) rte_eth_dev_close(port);
  close_pool();
  rte_eal_cleanup();
}

void free_mbufs(rte_mbuf** mbufs, unsigned count) {
  // Nearly always they are plain mbufs of one pool, and can go back to it as they are.
  rte_mempool* pool = mbufs[0]->pool;
  bool plain = true;
  for (unsigned i = 0; i < count; ++i) {
    const rte_mbuf* mbuf = mbufs[i];
    plain &=
        rte_mbuf_refcnt_read(mbuf) == 1 && mbuf->nb_segs == 1 && RTE_MBUF_DIRECT(mbuf) && mbuf->pool == pool;
  }
  if (likely(plain))
    rte_mempool_put_bulk(pool, reinterpret_cast<void**>(mbufs), count);
  else
    rte_pktmbuf_free_bulk(mbufs, count);
}

bool hold_mbuf(rte_mbuf* mbuf) {
  // Half the range leaves room for threads that pass this test together.
  if (rte_mbuf_refcnt_read(mbuf) >= INT16_MAX) return false;
  rte_mbuf_refcnt_update(mbuf, 1);
  return true;
}

bool mbuf_is_shared(const rte_mbuf* mbuf) { return rte_mbuf_refcnt_read(mbuf) > 1; }

}  // namespace flowkeel::driver
