// A Firewall's arguments, and the reading of the files that they name.
#pragma once

#include "elements/common/arguments.hh"

#include <flowkeel/firewall/regime.hh>

namespace flowkeel {

// It has none of Click's types, so that another thread can use it.
struct FirewallRecipe {
  struct SetFile {
    std::string name;
    std::string path;
  };

  std::string path;
  std::vector<std::string> statements;
  std::vector<SetFile> sets;
  firewall::Settings settings;
  // A reload cannot change these.
  uint32_t capacity = 0;
  uint32_t capacity6 = 0;
  bool ethernet = false;
  bool shared = false;

  // Opens no file.
  int read(const Vector<String>& conf, const Element* element, ErrorHandler* errh);
  // Whether make() will take no more than a few milliseconds.
  bool is_small() const;
  // Throws policy::Error.
  std::shared_ptr<firewall::Regime> make(size_t shards, const firewall::Regime* before) const;
};

}  // namespace flowkeel
