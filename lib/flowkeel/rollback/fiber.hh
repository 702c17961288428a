// A call that can stop halfway and go on later. A replay that must wait for another shard is deep inside some
// element, and its thread has heartbeats to send and perhaps that very shard to run.
#pragma once

#include <ucontext.h>

#include <cstddef>
#include <functional>

namespace flowkeel::rollback {

class Fiber {
 public:
  // Throws std::bad_alloc if there is no memory for a stack. `body` must have returned before the Fiber is destroyed,
  // or whatever it holds is leaked.
  explicit Fiber(std::function<void()> body, size_t stack_size = 8 << 20);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  // Runs it until it yields or returns. Always call it from the same thread.
  void resume();
  // From inside.
  void yield();
  bool done() const { return done_; }

 private:
  static void enter();
  void arrived();

  std::function<void()> body_;
  void* stack_;
  size_t stack_size_;
  ucontext_t own_{};
  ucontext_t caller_{};
  bool done_ = false;

  // For the sanitizers, which must be told of each change of stack.
  [[maybe_unused]] void* own_handle_ = nullptr;
  [[maybe_unused]] void* caller_handle_ = nullptr;
  [[maybe_unused]] const void* caller_stack_ = nullptr;
  [[maybe_unused]] size_t caller_stack_size_ = 0;
};

}  // namespace flowkeel::rollback
