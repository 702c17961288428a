// A call of another element's handler, written `element.handler [VALUE]` or `global [VALUE]`.
#pragma once
#include <click/handler.hh>

class HandlerCall {
 public:
  HandlerCall() = default;
  explicit HandlerCall(const String& description) : _value(description) {}

  /// Find the handler, from `context`'s compound outwards. Handlers exist once all elements are configured.
  int initialize_read(const Element* context, ErrorHandler* errh = nullptr);
  int initialize_write(const Element* context, ErrorHandler* errh = nullptr);
  bool initialized() const { return _handler != nullptr; }
  explicit operator bool() const { return _handler || _value; }

  String call_read(ErrorHandler* errh = nullptr) const;
  int call_write(ErrorHandler* errh = nullptr) const;
  static String call_read(const String& description, const Element* context, ErrorHandler* errh = nullptr);
  static int call_write(const String& description, const Element* context, ErrorHandler* errh = nullptr);

  Element* element() const { return _element; }
  const Handler* handler() const { return _handler; }
  const String& value() const { return _value; }
  void set_value(const String& value) { _value = value; }

 private:
  int initialize(bool write, const Element* context, ErrorHandler* errh);

  Element* _element = nullptr;
  const Handler* _handler = nullptr;
  String _value;  // the whole description, until initialized
};
