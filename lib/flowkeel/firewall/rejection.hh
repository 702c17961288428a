// What a rejected packet's sender is told.
#pragma once

#include <flowkeel/edge/datagrams.hh>
#include <flowkeel/policy/policy.hh>

namespace flowkeel::firewall {

// The answer comes from the packet's destination, so that a NAT on the way knows it. Empty if there is to be none.
edge::Datagram rejection_of(Bytes packet, uint8_t protocol, policy::Rejection how);

}  // namespace flowkeel::firewall
