#include <click/element.hh>
#include <click/error.hh>

#include <cctype>

namespace {

class StandardErrorHandler : public ErrorHandler {
  void deliver(Level level, const String& landmark, const String& text) override {
    String line = landmark ? landmark + ": " : String();
    if (level == el_warning) line += "warning: ";
    line += text;
    if (!text || text.back() != '\n') line += '\n';
    fflush(stdout);  // keeps the order when both go to one place
    fwrite(line.data(), 1, line.length(), stderr);
  }
};

template <typename T>
String format_value(const String& conversion, T value) {
  String text;
  text.append_fill(0, std::max(0, snprintf(nullptr, 0, conversion.c_str(), value)));
  snprintf(text.mutable_data(), text.length() + 1, conversion.c_str(), value);
  return text;
}

/// Formats the conversion whose flags start at `at`, and moves `at` past it.
String format_conversion(const char*& at, va_list* arguments) {
  String conversion = "%";
  for (; *at && (strchr("#0- +.*", *at) || isdigit(static_cast<unsigned char>(*at))); ++at)
    conversion += *at == '*' ? String(va_arg(*arguments, int)) : String(*at);
  bool wide = false;
  for (; *at && strchr("hlzjt", *at); ++at) wide |= *at != 'h';
  const char type = *at ? *at++ : '%';

  if (strchr("diuxXoc", type))
    return wide ? format_value(conversion + "ll" + type, va_arg(*arguments, long long))
                : format_value(conversion + type, va_arg(*arguments, int));
  if (strchr("eEfFgG", type)) return format_value(conversion + type, va_arg(*arguments, double));
  if (type == 's') return format_value(conversion + type, va_arg(*arguments, const char*));
  if (type == 'p' && std::string_view(at).starts_with("{element}")) {
    at += strlen("{element}");
    const auto* element = va_arg(*arguments, const Element*);
    return element ? element->declaration() : String("(null)");
  }
  if (type == 'p') return format_value(conversion + type, va_arg(*arguments, void*));
  return String(type == '<' || type == '>' || type == ',' ? '\'' : type);
}

}  // namespace

ErrorHandler* ErrorHandler::default_handler() {
  static StandardErrorHandler handler;
  return &handler;
}

ErrorHandler* ErrorHandler::silent_handler() {
  static SilentErrorHandler handler;
  return &handler;
}

String ErrorHandler::vxformat(const char* format, va_list arguments) {
  va_list remaining;
  va_copy(remaining, arguments);
  String text;
  while (const char c = *format++) {
    if (c == '%')
      text += format_conversion(format, &remaining);
    else
      text += c;
  }
  va_end(remaining);
  return text;
}

void ErrorHandler::report(Level level, const String& landmark, const String& text) {
  if (level == el_error) __atomic_add_fetch(&_nerrors, 1, __ATOMIC_RELAXED);
  deliver(level, landmark, text);
}

// va_start must be in the variadic function itself.
#define FORMAT_INTO(text)                                  \
  va_list arguments;                                       \
  va_start(arguments, format);                             \
  String text = ErrorHandler::vxformat(format, arguments); \
  va_end(arguments)

String ErrorHandler::xformat(const char* format, ...) {
  FORMAT_INTO(text);
  return text;
}

int ErrorHandler::error(const char* format, ...) {
  FORMAT_INTO(text);
  report(el_error, {}, text);
  return error_result;
}

int ErrorHandler::warning(const char* format, ...) {
  FORMAT_INTO(text);
  report(el_warning, {}, text);
  return error_result;
}

int ErrorHandler::lerror(const String& landmark, const char* format, ...) {
  FORMAT_INTO(text);
  report(el_error, landmark, text);
  return error_result;
}

int ErrorHandler::lwarning(const String& landmark, const char* format, ...) {
  FORMAT_INTO(text);
  report(el_warning, landmark, text);
  return error_result;
}

void ErrorHandler::message(const char* format, ...) {
  FORMAT_INTO(text);
  report(el_info, {}, text);
}

void click_chatter(const char* format, ...) {
  FORMAT_INTO(text);
  ErrorHandler::default_handler()->report(ErrorHandler::el_info, {}, text);
}

#undef FORMAT_INTO

PrefixErrorHandler::PrefixErrorHandler(ErrorHandler* next, String prefix, String landmark)
    : _next(next ? next : silent_handler()), _prefix(std::move(prefix)), _landmark(std::move(landmark)) {}

void PrefixErrorHandler::deliver(Level level, const String& landmark, const String& text) {
  _next->report(level, landmark ? landmark : _landmark, _prefix + text);
}
