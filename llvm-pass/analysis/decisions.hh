// What a routine decides by the values that it reads.
#pragma once

#include <llvm/IR/Dominators.h>

#include "llvm-pass/analysis/routine.hh"

namespace flowkeel::pass {

// Fills in `spins`.
void find_spins(Routine& routine, const llvm::DominatorTree& dominators);

// Adds to `observed` the reads of soft state that may matter, and warns of those that cannot be logged.
void observe_soft_reads(Routine& routine, Program& program);

// For code that sets up: warns of a time or a random number that is kept in an unmarked variable.
void check_kept_chance(const Routine& routine, Program& program, Callees& callees);

}  // namespace flowkeel::pass
