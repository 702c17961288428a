// Prepares a package for analysis. Each of the user's functions gets all that it calls inlined, and its
// locals turned into values, so that a helper is judged with the pointers and the locks of each of its
// callers.
#pragma once

#include <llvm/IR/PassManager.h>

#include "llvm-pass/analysis/callees.hh"

namespace flowkeel::pass {

// Returns the functions that are left to analyse: those that a host, a container or a recursion calls.
std::vector<llvm::Function*> expand(Program& program, Callees& callees,
                                    llvm::ModuleAnalysisManager& analyses);

// Drops what only the analysis needed. Annotations would block optimisation.
void tidy_up(llvm::Module& module, llvm::ModuleAnalysisManager& analyses);

}  // namespace flowkeel::pass
