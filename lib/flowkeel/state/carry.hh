// Keeps declared state when one graph replaces another in the same process.
#pragma once

#include <flowkeel/state/declaration.hh>

namespace flowkeel {

class Carrier {
 public:
  // Moves each object that the elements of router `from` declare into the one that `to` declares under the same
  // element and field name. Both graphs must be initialized, claimed by no chain, and at rest; `from` must not run
  // again. Returns a sentence for each thing that was not kept.
  static std::vector<std::string> carry(const void* from, const void* to);

 private:
  static State* successor(const State& old, const std::vector<State*>& olds, const std::vector<State*>& news);
  void carry_element(State& old, State& fresh);
  void carry_object(const std::string& name, Object& old, Object& fresh);

  std::vector<std::string> losses_;
};

}  // namespace flowkeel
