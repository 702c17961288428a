// Turns signals into a descriptor that a router thread can wait on.
#pragma once
#include <click/argtypes.hh>

#include "driver/runtime/file_descriptor.hh"

namespace flowkeel::driver {

/// A signal's number, or its name with or without SIG.
struct SignalArg {
  static bool parse(const String& text, int& signal, const ArgContext& args = {});
};

/// Any number of watches may share a signal. Its former action comes back when the last one stops.
/// Not for use by two threads at once.
class SignalWatch {
 public:
  SignalWatch() = default;
  SignalWatch(const SignalWatch&) = delete;
  ~SignalWatch() { stop(); }

  /// False, with errno set, on failure.
  bool add(int signal);
  void stop();
  int fd() const { return _event.get(); }
  /// Whether a signal has come since the last call.
  bool take();

 private:
  FileDescriptor _event;
};

}  // namespace flowkeel::driver
