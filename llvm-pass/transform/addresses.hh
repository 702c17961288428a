// Tells the generated code where the user's globals are, since it cannot name a function's statics.
#pragma once

#include "llvm-pass/analysis/program.hh"

namespace flowkeel::pass {

// Replaces each call of flowkeel_global() and flowkeel_guard(); see glue/hooks.hh.
void fill_in_addresses(const Program& program);

}  // namespace flowkeel::pass
