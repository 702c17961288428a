// What was found and done, as JSON for flowkeel-c++ --report.
#pragma once

#include "llvm-pass/analysis/plan.hh"

namespace flowkeel::pass {

void write_report(const Plan& plan, Program& program, Callees& callees);

}  // namespace flowkeel::pass
