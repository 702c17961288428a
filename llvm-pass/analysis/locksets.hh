// Which of the user's locks are certainly held at each access, over the call graph.
#pragma once

#include "llvm-pass/analysis/routine.hh"

namespace flowkeel::pass {

// Fills in each access's locks, and refuses a routine that returns to the host with one held.
void find_locksets(std::vector<Routine>& routines, Program& program, Callees& callees);

// Whether it is called only by name, and only by these routines.
bool is_helper(const llvm::Function& function, llvm::function_ref<bool(const llvm::Function&)> is_routine);

}  // namespace flowkeel::pass
