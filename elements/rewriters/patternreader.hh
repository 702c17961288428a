// Reads the patterns in one element's arguments, and owns those that are spelt out there.
#pragma once

#include "elements/rewriters/references.hh"

#include <flowkeel/rewriters/mapper.hh>

#include <deque>

namespace flowkeel {

using Words = std::span<const String>;

std::vector<String> words_of(const String& argument);

class PatternReader {
 public:
  PatternReader(const Element& owner, State& state, References& references)
      : _owner(owner), _state(state), _references(references) {}

  // SADDR SPORT DADDR DPORT, or SADDR DADDR. `label` tells its state from that of the element's other patterns.
  Fault read_pattern(Words words, const std::string& label, SharedPattern*& pattern);
  // A pattern or its name, then FOUTPUT ROUTPUT.
  Fault read_route(Words words, const std::string& label, Route& route);
  static Fault read_output(const String& word, uint8_t& output);

 private:
  const Element& _owner;
  State& _state;
  References& _references;
  std::deque<SharedPattern> _patterns;
};

// The base of the elements that have no ports, and only hold patterns for rewriters.
class PatternElement : public Element {
 public:
  int initialize(ErrorHandler* errh) override { return _references.check(errh); }
  const State& state() const { return _state; }

 protected:
  void open_state() { _state.open(router(), name().c_str()); }

  State _state;
  References _references{*this, _state};
  PatternReader _reader{*this, _state, _references};
};

// After a chain has claimed its functions' state, each of these needs those before it.
inline constexpr int kPatternsPhase = Element::CONFIGURE_PHASE_DEFAULT - 2;
inline constexpr int kMapperPhase = Element::CONFIGURE_PHASE_DEFAULT - 1;
inline constexpr int kHelperPhase = Element::CONFIGURE_PHASE_DEFAULT + 1;

}  // namespace flowkeel
