// The other elements whose state an element uses.
#pragma once

#include "elements/common/arguments.hh"

#include <click/element.hh>

#include <flowkeel/state.hh>

namespace flowkeel {

// Why an argument is wrong; empty if it is not.
using Fault = std::string;

class References {
 public:
  References(const Element& user, const State& state) : _user(user), _state(state) {}

  // Finds the element called `name`, which must be a `Class`.
  template <class Class>
  Fault find(const String& name, Class*& found) {
    void* cast = nullptr;
    Fault fault = find(name, Class::kCastName, Class::kDescription, cast);
    found = static_cast<Class*>(cast);
    if (found != nullptr) add(*found, found->state());
    return fault;
  }
  void add(const Element& element, const State& state) { _used.emplace_back(&element, &state); }

  // Call from initialize(). A chain's functions run on different servers, so none may use another's state.
  int check(ErrorHandler* errh) const;

 private:
  Fault find(const String& name, const char* cast_name, const char* description, void*& found) const;

  const Element& _user;
  const State& _state;
  std::vector<std::pair<const Element*, const State*>> _used;
};

std::string in_quotes(const String& text);

}  // namespace flowkeel
