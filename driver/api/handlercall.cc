#include <click/args.hh>
#include <click/handlercall.hh>
#include <click/router.hh>

int HandlerCall::initialize(int flags, const Element* context, ErrorHandler* errh) {
  if (initialized()) return 0;
  String value = _value;
  const String name = cp_shift_spacevec(value);
  const int dot = name.find_left('.');

  Element* element = context->router()->root_element();
  if (dot > 0) element = context->router()->find(name.substring(0, dot), context, errh);
  if (!element) return -ENOENT;
  if (flags & f_preinitialize) return 0;
  if (dot < 0) {
    // Only those that it has already: an element that answers to any name must not hide the global ones.
    for (const Handler* own : Router::handlers(context))
      if (own->name() == name) element = const_cast<Element*>(context);
  }
  return assign(element, name.substring(dot + 1), flags & f_unquote_param ? cp_unquote(value) : value, flags,
                errh);
}

int HandlerCall::assign(Element* element, const String& handler, String value, int flags,
                        ErrorHandler* errh) {
  const Handler* found = Router::handler(element, handler);
  if (!found || (flags & f_write && !found->writable()) || (flags & f_read && !found->readable())) {
    if (errh)
      errh->error("no %s handler '%s%s%s'", flags & f_write ? "write" : "read", element->name().c_str(),
                  element->name() ? "." : "", handler.c_str());
    return -ENOENT;
  }
  _element = element;
  _handler = found;
  _value = std::move(value);
  return 0;
}

int HandlerCall::reset(HandlerCall*& call, const String& description, int flags, const Element* context,
                       ErrorHandler* errh) {
  HandlerCall fresh(description);
  if (const int status = fresh.initialize(flags, context, errh); status < 0) return status;
  if (!call) call = new HandlerCall;
  *call = std::move(fresh);
  return 0;
}

String HandlerCall::call_read(ErrorHandler* errh) const {
  return _handler ? _handler->call_read(_element, _value, errh) : String();
}

int HandlerCall::call_write(ErrorHandler* errh) const { return call_write(String(), errh); }

int HandlerCall::call_write(const String& more, ErrorHandler* errh) const {
  if (!_handler) return -ENOENT;
  return _handler->call_write(_value && more ? _value + " " + more : _value + more, _element, errh);
}

String HandlerCall::call_read(const String& description, const Element* context, ErrorHandler* errh) {
  HandlerCall call(description);
  call.initialize_read(context, errh);
  return call.call_read(errh);
}

int HandlerCall::call_write(const String& description, const Element* context, ErrorHandler* errh) {
  HandlerCall call(description);
  call.initialize_write(context, errh);
  return call.call_write(errh);
}

int HandlerCall::call_write(const String& description, const String& value, const Element* context,
                            ErrorHandler* errh) {
  HandlerCall call(description);
  call.initialize_write(context, errh);
  call.set_value(value);
  return call.call_write(errh);
}

String HandlerCall::call_read(Element* element, const String& handler, ErrorHandler* errh) {
  HandlerCall call;
  call.assign(element, handler, String(), f_read, errh);
  return call.call_read(errh);
}

int HandlerCall::call_write(Element* element, const String& handler, const String& value,
                            ErrorHandler* errh) {
  HandlerCall call;
  call.assign(element, handler, value, f_write, errh);
  return call.call_write(errh);
}

String HandlerCall::unparse() const {
  if (!_handler) return _value;
  const String name = _element->name() ? _element->name() + "." + _handler->name() : _handler->name();
  return _value ? name + " " + _value : name;
}

bool HandlerCallArg::parse(const String& text, HandlerCall& result, const ArgContext& args) const {
  HandlerCall call(text);
  if (!text || !args.context() || call.initialize(flags | HandlerCall::f_preinitialize, args.context()) < 0)
    return args.expected("a handler of an element in the graph", text);
  result = std::move(call);
  return true;
}
