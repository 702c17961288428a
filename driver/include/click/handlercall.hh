// A call of another element's handler, written `element.handler [VALUE]` or `handler [VALUE]`.
#pragma once
#include <click/handler.hh>

class ArgContext;

class HandlerCall {
 public:
  enum Flags {
    f_read = Handler::f_read,
    f_write = Handler::f_write,
    f_preinitialize = 4,  // check only the element, since handlers do not exist yet
    f_unquote_param = 8,
    readable = f_read,
    writable = f_write,
    // Click's older spellings.
    h_read = f_read,
    h_write = f_write,
    OP_READ = f_read,
    OP_WRITE = f_write,
    PREINITIALIZE = f_preinitialize,
    UNQUOTE_PARAM = f_unquote_param,
  };

  HandlerCall() = default;
  HandlerCall(const String& description) : _value(description) {}

  /// Finds the handler. Handlers exist once all elements are configured. An element is looked for from
  /// `context`'s compound outwards; a handler with no element is `context`'s own, or else global.
  int initialize(int flags, const Element* context, ErrorHandler* errh = nullptr);
  int initialize_read(const Element* context, ErrorHandler* errh = nullptr) {
    return initialize(f_read, context, errh);
  }
  int initialize_write(const Element* context, ErrorHandler* errh = nullptr) {
    return initialize(f_write, context, errh);
  }
  bool initialized() const { return _handler != nullptr; }
  bool empty() const { return !_handler && !_value; }
  explicit operator bool() const { return !empty(); }
  void clear() { *this = HandlerCall(); }

  /// On success, these make `call` point to an initialized call. Its owner deletes it.
  static int reset(HandlerCall*& call, const String& description, int flags, const Element* context,
                   ErrorHandler* errh = nullptr);
  static int reset_read(HandlerCall*& call, const String& description, const Element* context,
                        ErrorHandler* errh = nullptr) {
    return reset(call, description, f_read, context, errh);
  }
  static int reset_write(HandlerCall*& call, const String& description, const Element* context,
                         ErrorHandler* errh = nullptr) {
    return reset(call, description, f_write, context, errh);
  }

  String call_read(ErrorHandler* errh = nullptr) const;
  int call_write(ErrorHandler* errh = nullptr) const;
  /// With `more` after the call's own value.
  int call_write(const String& more, ErrorHandler* errh = nullptr) const;
  static String call_read(const String& description, const Element* context, ErrorHandler* errh = nullptr);
  static int call_write(const String& description, const Element* context, ErrorHandler* errh = nullptr);
  static int call_write(const String& description, const String& value, const Element* context,
                        ErrorHandler* errh = nullptr);
  static String call_read(Element* element, const String& handler, ErrorHandler* errh = nullptr);
  static int call_write(Element* element, const String& handler, ErrorHandler* errh = nullptr) {
    return call_write(element, handler, String(), errh);
  }
  static int call_write(Element* element, const String& handler, const String& value,
                        ErrorHandler* errh = nullptr);

  Element* element() const { return _element; }
  const Handler* handler() const { return _handler; }
  const String& value() const { return _value; }
  void set_value(const String& value) { _value = value; }
  String unparse() const;

 private:
  int assign(Element* element, const String& handler, String value, int flags, ErrorHandler* errh);

  Element* _element = nullptr;
  const Handler* _handler = nullptr;
  String _value;  // the whole description, until initialized
};

/// Checks that the call's element exists. The call must still be initialized, in the element's initialize().
struct HandlerCallArg {
  explicit HandlerCallArg(int flags) : flags(flags) {}
  bool parse(const String& text, HandlerCall& result, const ArgContext& args) const;
  int flags;
};
