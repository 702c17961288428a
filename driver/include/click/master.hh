// The process's router threads. It outlives any one Router.
#pragma once
#include <click/router.hh>
#include <click/vector.hh>

class RouterThread;

class Master {
 public:
  explicit Master(int nthreads);
  Master(const Master&) = delete;
  ~Master();

  int nthreads() const { return _threads.size(); }
  RouterThread* thread(int id) const { return _threads[id]; }

  // Only in this driver.

  /// Makes every thread leave its loop. Safe in a signal handler.
  void stop();
  bool stopping() const { return __atomic_load_n(&_stopping, __ATOMIC_RELAXED); }
  /// Makes every thread leave its loop, to go back in after end_recall().
  void recall();
  void end_recall() { __atomic_store_n(&_recalled, false, __ATOMIC_SEQ_CST); }
  bool recalled() const { return __atomic_load_n(&_recalled, __ATOMIC_RELAXED); }

  /// While one exists, every other router thread waits between tasks. They nest.
  class Exclusive {
   public:
    explicit Exclusive(Master* master);
    Exclusive(const Exclusive&) = delete;
    ~Exclusive();

   private:
    Master* _master;
  };

 private:
  Vector<RouterThread*> _threads;
  bool _stopping = false, _recalled = false;
};
