// Where errors, warnings and messages go.
#pragma once
#include <click/string.hh>

#include <cstdarg>

/// Formats are printf's, plus %< and %> for quotes and %p{element} for an Element*.
class ErrorHandler {
 public:
  enum Level { el_error = 3, el_warning = 4, el_info = 6 };
  static constexpr int ok_result = 0;
  static constexpr int error_result = -EINVAL;

  ErrorHandler() = default;
  ErrorHandler(const ErrorHandler&) = delete;
  virtual ~ErrorHandler() = default;

  /// Prints on standard error.
  static ErrorHandler* default_handler();
  static ErrorHandler* silent_handler();

  /// These return error_result, for `return errh->error(...)`.
  int error(const char* format, ...);
  int warning(const char* format, ...);
  int lerror(const String& landmark, const char* format, ...);
  int lwarning(const String& landmark, const char* format, ...);
  void message(const char* format, ...);
  int nerrors() const { return __atomic_load_n(&_nerrors, __ATOMIC_RELAXED); }

  static String xformat(const char* format, ...);
  static String vxformat(const char* format, va_list arguments);

  // Only in this driver. A landmark is `file:line`, or empty.
  void report(Level level, const String& landmark, const String& text);

 protected:
  virtual void deliver(Level level, const String& landmark, const String& text) = 0;

 private:
  int _nerrors = 0;
};

/// Counts errors and shows nothing.
class SilentErrorHandler : public ErrorHandler {
  void deliver(Level, const String&, const String&) override {}
};

/// Puts a prefix before each message and passes it on.
class PrefixErrorHandler : public ErrorHandler {
 public:
  /// `landmark` is for messages that come without one.
  PrefixErrorHandler(ErrorHandler* next, String prefix, String landmark = String());

 private:
  void deliver(Level level, const String& landmark, const String& text) override;

  ErrorHandler* _next;
  String _prefix;
  String _landmark;
};
