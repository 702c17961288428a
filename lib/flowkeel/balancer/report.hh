// What an operator sees of a balancer.
#pragma once

#include <flowkeel/balancer/ledger.hh>

namespace flowkeel::balancer {

// A line for each backend, and for each removed one that still has connections:
//   SERVICE BACKEND WEIGHT STATE CONNECTIONS LAST_CHECK
std::string report_backends(const Prober& prober, std::span<const Ledger* const> ledgers);

}  // namespace flowkeel::balancer
