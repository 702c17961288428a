// The arguments that the PrefixMatch elements share, and the reading of the files that they name.
#pragma once

#include "elements/common/arguments.hh"

#include <flowkeel/privacy/gateway/setup.hh>

namespace flowkeel {

// It has none of Click's types, so that another thread can use it.
struct GatewayRecipe {
  std::string key;
  std::string rules;
  std::string labels;
  privacy::Settings settings;

  // Reads KEY, RULES, LABELS, POOL, SERVICE and REVEAL, and completes `args`. Opens no file.
  int read_common(Args& args, ErrorHandler* errh);
  // Those of PrefixMatchEncrypt.
  int read(const Vector<String>& conf, const Element* element, ErrorHandler* errh);

  // These throw std::runtime_error.
  std::string rules_text() const;
  std::string labels_text() const;
  std::shared_ptr<privacy::Setup> make() const;
};

// Calls `work`, and returns the text of what it throws; empty if it throws nothing.
template <class Work>
std::string fault_in(Work work) {
  try {
    work();
    return {};
  } catch (const std::runtime_error& error) {
    return error.what();
  } catch (const std::bad_alloc&) {
    return "not enough memory";
  }
}

}  // namespace flowkeel
