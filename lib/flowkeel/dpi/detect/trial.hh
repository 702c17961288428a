// Whether the evidence meets a rule's checks.
//
// Each check maps the set of places at which the buffer's last match may have ended to another such set, so nothing
// backtracks and decoys cannot exhaust a limit. A check that later bytes could still make false counts as false.
#pragma once

#include <flowkeel/dpi/detect/evidence.hh>

namespace flowkeel::dpi {

// No match in the payload may begin before `floor`. `abandoned` counts regular expressions that were given up.
bool meets(const Evidence& evidence, const Rule& rule, int64_t floor, uint64_t& abandoned);

}  // namespace flowkeel::dpi
