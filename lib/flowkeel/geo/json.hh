// The roster and the status, as the controller has them. docs/convergent.md describes both.
#pragma once

#include <flowkeel/geo/instance.hh>

namespace flowkeel::geo {

// Returns what is wrong; empty if nothing is.
std::string parse_roster(std::string_view text, Roster& roster, Secret& secret);
std::string status_json(const Instance& instance, bool active, const std::string& fault);

}  // namespace flowkeel::geo
