#include <flowkeel/rollback/fiber.hh>

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <new>

#if __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#elif __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace flowkeel::rollback {
namespace {

thread_local Fiber* resumed = nullptr;

}  // namespace

Fiber::Fiber(std::function<void()> body, size_t stack_size)
    : body_(std::move(body)),
      stack_(mmap(nullptr, stack_size, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0)),
      stack_size_(stack_size) {
  if (stack_ == MAP_FAILED) throw std::bad_alloc();
  mprotect(stack_, sysconf(_SC_PAGESIZE), PROT_NONE);
  getcontext(&own_);
  own_.uc_stack = {stack_, 0, stack_size};
  makecontext(&own_, enter, 0);
#if __SANITIZE_THREAD__
  own_handle_ = __tsan_create_fiber(0);
#endif
}

Fiber::~Fiber() {
#if __SANITIZE_ADDRESS__
  __asan_unpoison_memory_region(stack_, stack_size_);
#elif __SANITIZE_THREAD__
  __tsan_destroy_fiber(own_handle_);
#endif
  munmap(stack_, stack_size_);
}

void Fiber::enter() {
  Fiber& self = *resumed;
  self.arrived();
  self.body_();
  self.done_ = true;
  self.yield();
}

void Fiber::resume() {
  if (done_) return;
  resumed = this;
  // The fiber may have been made on a thread that takes other signals.
  pthread_sigmask(SIG_SETMASK, nullptr, &own_.uc_sigmask);
#if __SANITIZE_ADDRESS__
  __sanitizer_start_switch_fiber(&caller_handle_, stack_, stack_size_);
#elif __SANITIZE_THREAD__
  caller_handle_ = __tsan_get_current_fiber();
  __tsan_switch_to_fiber(own_handle_, 0);
#endif
  swapcontext(&caller_, &own_);
#if __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(caller_handle_, nullptr, nullptr);
#endif
}

void Fiber::yield() {
#if __SANITIZE_ADDRESS__
  __sanitizer_start_switch_fiber(done_ ? nullptr : &own_handle_, caller_stack_, caller_stack_size_);
#elif __SANITIZE_THREAD__
  __tsan_switch_to_fiber(caller_handle_, 0);
#endif
  swapcontext(&own_, &caller_);
  arrived();
}

void Fiber::arrived() {
#if __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(own_handle_, &caller_stack_, &caller_stack_size_);
#endif
}

}  // namespace flowkeel::rollback
