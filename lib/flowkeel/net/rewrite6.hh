// Gives an IPv6 packet new addresses and ports, and keeps its checksums right. Extension headers stay as they are.
#pragma once

#include <flowkeel/net/flow6.hh>
#include <flowkeel/net/rewrite.hh>

namespace flowkeel {

// `flow` is what parse_flow() found in this packet; afterwards it would find `to`.
void rewrite(uint8_t* header, const Flow6& flow, const FlowKey6& to);

}  // namespace flowkeel
