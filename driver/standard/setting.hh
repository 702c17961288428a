// Short ways to add the handlers that most elements have.
#pragma once
#include <click/args.hh>
#include <click/element.hh>

namespace flowkeel::driver {

template <typename>
struct MemberOf;
template <typename Class, typename Type>
struct MemberOf<Type Class::*> {
  using Owner = Class;
  using Value = Type;
};

/// A handler that reads `variable`, and on a write sets it and calls the member function `changed`.
template <auto variable, auto changed>
void add_setting(typename MemberOf<decltype(variable)>::Owner* element, const char* name) {
  using Member = MemberOf<decltype(variable)>;
  element->add_data_handlers(name, Handler::f_read, &(element->*variable));
  element->add_write_handler(name, [](const String& text, Element* e, void*, ErrorHandler* errh) {
    auto* self = static_cast<typename Member::Owner*>(e);
    if (!DefaultArg<typename Member::Value>().parse(cp_uncomment(text), self->*variable, errh))
      return ErrorHandler::error_result;
    (self->*changed)();
    return 0;
  });
}

/// A write handler that ignores its text and calls the member function `action`.
template <auto action>
void add_button(typename MemberOf<decltype(action)>::Owner* element, const char* name) {
  const auto press = [](const String&, Element* e, void*, ErrorHandler*) {
    (static_cast<typename MemberOf<decltype(action)>::Owner*>(e)->*action)();
    return 0;
  };
  element->add_write_handler(name, press, 0, Handler::f_button);
}

/// A write handler that calls the member function `int setter(const String& text, ErrorHandler*)`.
template <auto setter>
void add_setter(typename MemberOf<decltype(setter)>::Owner* element, const char* name) {
  element->add_write_handler(name, [](const String& text, Element* e, void*, ErrorHandler* errh) {
    return (static_cast<typename MemberOf<decltype(setter)>::Owner*>(e)->*setter)(cp_uncomment(text), errh);
  });
}

/// A read handler that takes an IP address, for the member function `String lookup(IPAddress)`.
template <auto lookup>
void add_lookup(typename MemberOf<decltype(lookup)>::Owner* element, const char* name) {
  const auto read = [](int, String& text, Element* e, const Handler*, ErrorHandler* errh) {
    IPAddress address;
    if (!IPAddressArg::parse(cp_uncomment(text), address, {e, errh})) return ErrorHandler::error_result;
    text = (static_cast<typename MemberOf<decltype(lookup)>::Owner*>(e)->*lookup)(address);
    return 0;
  };
  element->set_handler(name, Handler::f_read | Handler::f_read_param, read);
}

/// A read handler for what the member function `getter` returns.
template <auto getter>
void add_getter(typename MemberOf<decltype(getter)>::Owner* element, const char* name) {
  element->add_read_handler(name, [](Element* e, void*) {
    return String((static_cast<typename MemberOf<decltype(getter)>::Owner*>(e)->*getter)());
  });
}

}  // namespace flowkeel::driver
