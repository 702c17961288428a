// Carries out a plan, by calls to the hooks in glue/hooks.hh.
#pragma once

#include "llvm-pass/analysis/plan.hh"

namespace flowkeel::pass {

void instrument(const Plan& plan, Program& program, Callees& callees);

}  // namespace flowkeel::pass
