// The pattern language of IPClassifier and IPFilter.
#pragma once
#include "driver/standard/match_program.hh"

namespace flowkeel::driver {

/// Adds a rule that sends what matches `pattern` to `output`. Returns what is wrong with the pattern, or nothing;
/// after a fault the program is of no use. Names are looked up from `context`.
String add_filter_rule(MatchProgram& program, const String& pattern, int output, const Element* context);

}  // namespace flowkeel::driver
