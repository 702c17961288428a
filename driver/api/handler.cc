// Adding and calling handlers.
#include <click/args.hh>
#include <click/master.hh>
#include <click/straccum.hh>

namespace {

void* as_pointer(int value) { return reinterpret_cast<void*>(static_cast<intptr_t>(value)); }

template <typename T>
String read_variable(Element*, void* variable) {
  return (StringAccum() << *static_cast<T*>(variable)).take_string();
}
template <>
String read_variable<unsigned char>(Element*, void* variable) {
  return String(int{*static_cast<unsigned char*>(variable)});
}

template <typename T>
int write_variable(const String& text, Element* element, void* variable, ErrorHandler* errh) {
  using Parser = std::conditional_t<std::is_same_v<T, String>, AnyArg, DefaultArg<T>>;
  const bool parsed =
      Parser().parse(cp_uncomment(text), *static_cast<T*>(variable), ArgContext(element, errh));
  return parsed ? 0 : ErrorHandler::error_result;
}

}  // namespace

String Handler::call_read(Element* element, const String& parameter, ErrorHandler* errh) const {
  if (!errh) errh = ErrorHandler::silent_handler();
  if (!readable()) {
    errh->error("handler '%s' is not readable", _name.c_str());
    return String();
  }
  if (parameter && !read_param()) {
    errh->error("handler '%s' takes no parameter", _name.c_str());
    return String();
  }

  const Master::Exclusive exclusive(_flags & f_nonexclusive ? nullptr : element->master());
  if (_read) return _read(element, _read_data);
  String data = parameter;
  return _either(f_read, data, element, this, errh) < 0 ? String() : data;
}

int Handler::call_write(const String& data, Element* element, ErrorHandler* errh) const {
  if (!errh) errh = ErrorHandler::silent_handler();
  if (!writable()) return errh->error("handler '%s' is not writable", _name.c_str());

  const Master::Exclusive exclusive(_flags & f_nonexclusive ? nullptr : element->master());
  if (_write) return _write(data, element, _write_data, errh);
  String copy = data;
  return _either(f_write, copy, element, this, errh);
}

Handler& Element::force_handler(const String& name) {
  for (Handler* handler : _handlers)
    if (handler->_name == name) return *handler;
  Handler& handler = *_handlers.emplace_back(new Handler);
  handler._name = name;
  return handler;
}

void Element::add_read_handler(const String& name, ReadHandlerCallback callback, const void* user_data,
                               uint32_t flags) {
  Handler& handler = force_handler(name);
  handler._read = callback;
  handler._read_data = const_cast<void*>(user_data);
  handler._flags |= (flags & ~Handler::f_write) | Handler::f_read;
}

void Element::add_write_handler(const String& name, WriteHandlerCallback callback, const void* user_data,
                                uint32_t flags) {
  Handler& handler = force_handler(name);
  handler._write = callback;
  handler._write_data = const_cast<void*>(user_data);
  handler._flags |= (flags & ~Handler::f_read) | Handler::f_write;
}

void Element::set_handler(const String& name, int flags, HandlerCallback callback, const void* read_data,
                          const void* write_data) {
  Handler& handler = force_handler(name);
  handler._read = nullptr;
  handler._write = nullptr;
  handler._either = callback;
  handler._read_data = const_cast<void*>(read_data);
  handler._write_data = const_cast<void*>(write_data);
  handler._flags = flags;
}

void Element::add_read_handler(const String& name, ReadHandlerCallback callback, int user_data,
                               uint32_t flags) {
  add_read_handler(name, callback, as_pointer(user_data), flags);
}

void Element::add_write_handler(const String& name, WriteHandlerCallback callback, int user_data,
                                uint32_t flags) {
  add_write_handler(name, callback, as_pointer(user_data), flags);
}

void Element::set_handler(const String& name, int flags, HandlerCallback callback, int read_data,
                          int write_data) {
  set_handler(name, flags, callback, as_pointer(read_data), as_pointer(write_data));
}

int Element::set_handler_flags(const String& name, int set, int clear) {
  if (!Router::handler(this, name)) return -1;
  // Whether it can be read or written follows from its callbacks.
  constexpr uint32_t settable = ~uint32_t{Handler::f_read | Handler::f_write};
  Handler& handler = force_handler(name);
  handler._flags = (handler._flags & ~(clear & settable)) | (set & settable);
  return 0;
}

template <typename T>
void Element::add_data_handlers(const String& name, int flags, T* variable) {
  if (flags & Handler::f_read) add_read_handler(name, read_variable<T>, variable, flags);
  if (flags & Handler::f_write) add_write_handler(name, write_variable<T>, variable, flags);
}
template void Element::add_data_handlers(const String&, int, bool*);
template void Element::add_data_handlers(const String&, int, unsigned char*);
template void Element::add_data_handlers(const String&, int, unsigned short*);
template void Element::add_data_handlers(const String&, int, int*);
template void Element::add_data_handlers(const String&, int, unsigned*);
template void Element::add_data_handlers(const String&, int, long*);
template void Element::add_data_handlers(const String&, int, unsigned long*);
template void Element::add_data_handlers(const String&, int, long long*);
template void Element::add_data_handlers(const String&, int, unsigned long long*);
template void Element::add_data_handlers(const String&, int, double*);
template void Element::add_data_handlers(const String&, int, String*);
template void Element::add_data_handlers(const String&, int, Timestamp*);
template void Element::add_data_handlers(const String&, int, IPAddress*);
template void Element::add_data_handlers(const String&, int, EtherAddress*);
