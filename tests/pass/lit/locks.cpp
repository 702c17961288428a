// Locksets, and what is logged of locks, clocks, random numbers, soft state and timers.
//
// RUN: %cxx %s -mrdrnd --report --emit-llvm -o %t.ll 2>&1 | FileCheck %s --check-prefix=REPORT --implicit-check-not=warning
// RUN: FileCheck %s < %t.ll
#include "common.hh"

#include <random>

Spinlock global_lock;

struct Locks : Base {
  Spinlock _spin, _stripes[4];
  SimpleSpinlock _simple;
  std::mutex _mutex;
  pthread_mutex_t _posix = PTHREAD_MUTEX_INITIALIZER;
  flowkeel::SeqLock _sequence;
  Timer _timer{this};
  Task _task{this};
  Locks* _peer = nullptr;

  // REPORT: locks.cpp:[[@LINE+2]]: state Locks::_guarded (int): guarded by the lock Locks::_spin
  // REPORT-NEXT: write, holding Locks::_spin
  FLOWKEEL_STATE int _guarded = 0;
  // REPORT: _nested (int): guarded by the lock Locks::_spin
  FLOWKEEL_STATE int _nested = 0;
  // REPORT: _attempted (int): guarded by the lock Locks::_simple
  FLOWKEEL_STATE int _attempted = 0;
  // REPORT: _refused (int): a protecting lock was added
  FLOWKEEL_STATE int _refused = 0;
  // REPORT: _scoped (int): guarded by the lock Locks::_mutex
  FLOWKEEL_STATE int _scoped = 0;
  // REPORT: _portable (int): guarded by the lock Locks::_posix
  FLOWKEEL_STATE int _portable = 0;
  // REPORT: _deep (int): guarded by the lock global_lock
  FLOWKEEL_STATE int _deep = 0;
  // REPORT: _two_locks (int): a protecting lock was added
  FLOWKEEL_STATE int _two_locks = 0;
  // REPORT: _one_path (int): a protecting lock was added
  FLOWKEEL_STATE int _one_path = 0;
  // REPORT: _striped (int): a protecting lock was added
  FLOWKEEL_STATE int _striped = 0;
  // REPORT: _wrong_element (int): a protecting lock was added
  FLOWKEEL_STATE int _wrong_element = 0;
  // REPORT: _exposed (int): a protecting lock was added
  FLOWKEEL_STATE int _exposed = 0;
  // REPORT: _limit (int): guarded by the seqlock Locks::_sequence
  FLOWKEEL_STATE int _limit = 0;
  // REPORT: _constant (int): no lock: it is never written once the element runs
  FLOWKEEL_STATE int _constant = 0;
  // REPORT: soft Locks::_hint (int): no lock
  FLOWKEEL_SOFT int _hint = 0;

  // CHECK-LABEL: define {{.*}}Locks7guarded
  // CHECK-NOT:  hook_protect
  // CHECK:      hook_leave
  // CHECK-NEXT: ordered_acquire{{.*}}Spinlock
  // CHECK-NOT:  hook_protect
  // CHECK:      hook_write
  // CHECK-NOT:  hook_protect
  // CHECK:      ordered_release{{.*}}Spinlock
  CASE guarded() {
    _spin.acquire();
    _guarded += _constant;
    _spin.release();
  }
  CASE nested() {
    _spin.acquire();
    _spin.acquire();
    _spin.release();
    _nested++;
    _spin.release();
  }
  // CHECK-LABEL: define {{.*}}Locks9attempted
  // CHECK: ordered_attempt{{.*}}SimpleSpinlock
  CASE attempted() {
    if (!_simple.attempt()) {
      _refused++;
      return;
    }
    _attempted++;
    _simple.release();
  }
  // CHECK-LABEL: define {{.*}}Locks6scoped
  // CHECK: ordered_acquire{{.*}}mutex
  // CHECK: ordered_release{{.*}}mutex
  CASE scoped() {
    {
      std::lock_guard guard(_mutex);
      _scoped++;
    }
    std::unique_lock again(_mutex);
    _scoped++;
  }
  // CHECK-LABEL: define {{.*}}Locks8portable
  // CHECK: ordered_attempt{{.*}}pthread_mutex_t
  CASE portable() {
    if (pthread_mutex_trylock(&_posix) != 0) pthread_mutex_lock(&_posix);
    _portable++;
    pthread_mutex_unlock(&_posix);
  }

  // A recursive function is not inlined. It has the locks that all its callers hold.
  void descend(int depth) {
    _deep++;
    if (depth > 0) descend(depth - 1);
  }
  CASE over_the_call_graph() {
    global_lock.acquire();
    descend(3);
    global_lock.release();
  }

  CASE no_common_lock(bool which, int stripe) {
    _spin.acquire();
    _two_locks++;
    _peer->_wrong_element++;
    _exposed++;
    _spin.release();
    _simple.acquire();
    _two_locks++;
    _simple.release();

    if (which) _spin.acquire();
    _one_path++;
    if (which) _spin.release();

    _stripes[stripe].acquire();
    _striped++;
    _stripes[stripe].release();
  }

  CASE write_limit(int limit) {
    std::lock_guard guard(_sequence);
    _limit = limit;
  }
  // CHECK-LABEL: define {{.*}}Locks10read_limit
  // CHECK:      read_begin
  // CHECK-NOT:  hook_protect
  // CHECK:      load i32
  // CHECK-NEXT: store i32
  // CHECK-NEXT: hook_observe{{.*}}i64 noundef 4)
  // CHECK:      read_retry
  CASE read_limit(int* out) {
    uint32_t version;
    do {
      version = _sequence.read_begin();
      *out = _limit;
    } while (_sequence.read_retry(version));
  }

  // CHECK-LABEL: define {{.*}}Locks6clocks
  // CHECK: glueL3nowEv
  // CHECK: glueL6recentEv
  // CHECK: glueL10now_steadyEv
  // CHECK: glueL13recent_steadyEv
  // CHECK: glueL10assign_now
  // CHECK: glueL7jiffies
  // CHECK: glueL6cycles
  // CHECK: get_time_of_day
  // CHECK: glueL8get_time
  // CHECK: get_seconds
  // CHECK: chrono_steady
  // CHECK: system_clock3now
  // CHECK: hook_observe{{.*}}i64 noundef 8)
  CASE clocks(Timestamp* out, timeval* day, timespec* spec) {
    *out = Timestamp::now();
    *out = Timestamp::recent();
    *out = Timestamp::now_steady();
    *out = Timestamp::recent_steady();
    out->assign_now();
    click_jiffies();
    click_get_cycles();
    gettimeofday(day, nullptr);
    clock_gettime(CLOCK_MONOTONIC, spec);
    time(nullptr);
    (void)std::chrono::steady_clock::now();
    (void)std::chrono::system_clock::now();
  }

  // CHECK-LABEL: define {{.*}}Locks12instructions
  // CHECK:      asm sideeffect "rdtsc"
  // CHECK:      [[CYCLES:%.*]] = call {{.*}}hook_cycles
  // CHECK:      lshr i64 [[CYCLES]], 32
  // CHECK:      [[RAW:%.*]] = call i64 @llvm.x86.rdtsc
  // CHECK-NEXT: [[CYCLES:%.*]] = call {{.*}}hook_cycles{{.*}}[[RAW]])
  // CHECK:      store i64 [[CYCLES]]
  // CHECK:      llvm.x86.rdrand
  // CHECK:      hook_observe
  CASE instructions(uint32_t* halves, uint64_t* whole) {
    asm volatile("rdtsc" : "=a"(halves[0]), "=d"(halves[1]));
    *whole = __builtin_ia32_rdtsc();
    __builtin_ia32_rdrand32_step(halves);
  }

  // CHECK-LABEL: define {{.*}}Locks6chance
  // CHECK:      [[DRAWN:%.*]] = call i64 @random
  // CHECK-NEXT: store i64 [[DRAWN]], ptr [[AT:%[0-9]+]]
  // CHECK-NEXT: hook_observe{{.*}}[[AT]], i64 noundef 8)
  // CHECK-NEXT: [[LOGGED:%.*]] = load i64, ptr [[AT]]
  // CHECK:      store i64 [[LOGGED]]
  // CHECK:      @rand(
  // CHECK:      hook_observe
  // CHECK:      click_random
  // CHECK:      hook_observe
  // CHECK:      get_random
  // CHECK:      _M_getval
  // CHECK:      hook_observe
  // CHECK:      click_current_cpu_id
  // CHECK:      hook_observe
  CASE chance(long* out, std::random_device& device) {
    *out = random();
    *out = rand();
    *out = click_random(1, 6);
    getrandom(out, sizeof *out, 0);
    *out = device();
    *out = click_current_cpu_id();
  }

  // CHECK-LABEL: define {{.*}}Locks12soft_decides
  // CHECK: hook_observe{{.*}}i64 noundef 4)
  CASE soft_decides(Packet* packet) {
    if (_hint > 3) packet->kill();
  }

  // CHECK-LABEL: define {{.*}}Locks9schedules
  // CHECK: glueL9scheduledEPK5Timer
  // CHECK: glueL14schedule_after
  // CHECK: glueL10rescheduleEP4Task
  CASE schedules() {
    if (!_timer.scheduled()) _timer.schedule_after_msec(5);
    _task.fast_reschedule();
  }

  // CHECK-LABEL: define {{.*}}Locks12add_handlers
  // CHECK: hook_expose
  void add_handlers() override { add_data_handlers("exposed", Handler::f_read | Handler::f_write, &_exposed); }
};
EXPORT_ELEMENT(Locks)

// REPORT: Spinlock::acquire: order logged
// REPORT: Timestamp::now: value logged
// REPORT: random: value logged
// REPORT: Locks::_hint: value logged
// REPORT: Timer::scheduled: schedule kept
