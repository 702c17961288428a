#include "elements/rewriters/references.hh"

#include "elements/common/listelement.hh"

#include <click/error.hh>
#include <click/router.hh>

namespace flowkeel {
namespace {

std::string outermost_name(const Element& element) {
  std::string name = element.name().c_str();
  return name.substr(0, name.find('/'));
}

}  // namespace

std::string in_quotes(const String& text) { return "'" + std::string(view(text)) + "'"; }

Fault References::find(const String& name, const char* cast_name, const char* description,
                       void*& found) const {
  Element* element = _user.router()->find(name, &_user);
  if (element == nullptr) return "no element is called " + in_quotes(name);
  found = element->cast(cast_name);
  if (found != nullptr) return {};
  return in_quotes(name) + " is of class " + element->class_name() + ", which is not one of Flowkeel's " +
         description;
}

int References::check(ErrorHandler* errh) const {
  for (auto [element, state] : _used) {
    if (!_state.claimed() && !state->claimed()) continue;
    if (_state.claimed() && state->claimed() && outermost_name(*element) == outermost_name(_user)) continue;
    return errh->error("it uses the state of '%s', so the two must be in one function's compound",
                       element->name().c_str());
  }
  return 0;
}

}  // namespace flowkeel
