#include "driver/script/signal_watch.hh"

#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <csignal>

namespace flowkeel::driver {
namespace {

/// Fixed in size, because a signal handler reads it.
struct Subscription {
  std::atomic<int> signal = 0, fd = -1;
};
Subscription subscriptions[256];
struct sigaction former_actions[NSIG];

void announce_signal(int signal) {
  const int saved = errno;
  for (const Subscription& subscription : subscriptions)
    if (subscription.signal == signal) eventfd_write(subscription.fd, 1);
  errno = saved;
}

Subscription* find_subscription(int signal) {
  const auto found =
      std::ranges::find(subscriptions, signal, [](const Subscription& s) { return s.signal.load(); });
  return found == std::end(subscriptions) ? nullptr : found;
}

}  // namespace

bool SignalArg::parse(const String& text, int& signal, const ArgContext& args) {
  const String name = text.starts_with("SIG") ? text.substring(3) : text;
  for (int number = 1; number < NSIG; ++number)
    if (const char* known = sigabbrev_np(number); known && name == known) return signal = number, true;
  return BoundedIntArg(1, NSIG - 1).parse(text, signal) || args.expected("a signal such as HUP", text);
}

bool SignalWatch::add(int signal) {
  if (!_event) _event = FileDescriptor(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  Subscription* free = find_subscription(0);
  if (!free) errno = ENOSPC;
  if (!_event || !free) return false;

  const bool first = !find_subscription(signal);
  free->fd = _event.get();
  free->signal = signal;
  struct sigaction action {};
  action.sa_handler = announce_signal;
  action.sa_flags = SA_RESTART;
  if (!first || sigaction(signal, &action, &former_actions[signal]) == 0) return true;
  free->signal = 0;
  return false;
}

void SignalWatch::stop() {
  for (Subscription& subscription : subscriptions) {
    if (!_event || subscription.fd != _event.get()) continue;
    const int signal = subscription.signal.exchange(0);
    if (signal && !find_subscription(signal)) sigaction(signal, &former_actions[signal], nullptr);
  }
}

bool SignalWatch::take() {
  eventfd_t count = 0;
  return eventfd_read(_event.get(), &count) == 0;
}

}  // namespace flowkeel::driver
