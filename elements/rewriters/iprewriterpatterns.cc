#include "elements/rewriters/iprewriterpatterns.hh"

#include "elements/common/listelement.hh"
#include "elements/rewriters/prefixed.hh"

#include <click/error.hh>
#include <click/router.hh>

namespace flowkeel {
namespace {

constexpr char kPatternsCast[] = "FlowkeelPatterns";

// With its last slash; empty at the top level.
std::string compound_of(const Element& element) {
  std::string name = element.name().c_str();
  return name.substr(0, name.rfind('/') + 1);
}

}  // namespace

void* IPRewriterPatterns::cast(const char* name) {
  return std::string_view(name) == kPatternsCast ? this : PatternElement::cast(name);
}

std::vector<IPRewriterPatterns*> IPRewriterPatterns::definers(const String& name, const Element& user) {
  std::vector<IPRewriterPatterns*> found;
  for (int i = 0; i < user.router()->nelements(); i++) {
    auto* element = static_cast<IPRewriterPatterns*>(user.router()->element(i)->cast(kPatternsCast));
    if (element != nullptr && element->_named.contains(name.c_str())) found.push_back(element);
  }
  return found;
}

Fault IPRewriterPatterns::find(const String& name, const Element& user, References& references,
                               SharedPattern*& pattern) {
  std::vector<IPRewriterPatterns*> found = definers(name, user);
  if (found.empty()) return "no IPRewriterPatterns defines " + in_quotes(name);
  auto nearness = [&](const IPRewriterPatterns* element) {
    std::string compound = compound_of(*element);
    return view(user.name()).starts_with(compound) ? compound.size() + 1 : 0;
  };
  IPRewriterPatterns* nearest = std::ranges::max(found, {}, nearness);
  if (nearness(nearest) == 0 && found.size() > 1) return "several other compounds define " + in_quotes(name);
  pattern = nearest->_named[name.c_str()];
  if (pattern->sequential()) references.add(*nearest, nearest->state());
  return {};
}

int IPRewriterPatterns::configure(Vector<String>& conf, ErrorHandler* errh) {
  open_state();
  for (const String& argument : conf) {
    std::vector<String> words = words_of(argument);
    if (words.empty()) continue;
    const char* name = words[0].c_str();
    for (const IPRewriterPatterns* other : definers(words[0], *this)) {
      if (compound_of(*other) == compound_of(*this))
        return errh->error("pattern '%s' is defined twice", name);
    }
    SharedPattern* pattern = nullptr;
    Fault fault = _reader.read_pattern(Words(words).subspan(1), name, pattern);
    if (!fault.empty()) return errh->error("pattern '%s': %s", name, fault.c_str());
    _named[name] = pattern;
  }
  return 0;
}

EXPORT_ELEMENT(IPRewriterPatterns)
EXPORT_ELEMENT(Prefixed<IPRewriterPatterns>)

}  // namespace flowkeel
