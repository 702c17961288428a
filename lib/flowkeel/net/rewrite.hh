// Gives a packet new addresses and ports, and keeps its checksums right.
#pragma once

#include <flowkeel/net/flow.hh>

namespace flowkeel {

// Returns what the new addresses add to a transport checksum's pseudo-header.
inline uint64_t rewrite_addresses(uint8_t* header, uint64_t addresses) {
  uint64_t added = difference64(load<uint64_t>(header + ip::kSource), addresses);
  store(header + ip::kSource, addresses);
  adjust_checksum(header + ip::kChecksum, added);
  return added;
}

// Zero means "no checksum" and stays; a sum that comes out as zero is sent as all ones (RFC 768).
inline void adjust_udp_checksum(uint8_t* field, uint64_t added) {
  if (load<uint16_t>(field) == 0) return;
  adjust_checksum(field, added);
  if (load<uint16_t>(field) == 0) store<uint16_t>(field, 0xffff);
}

void rewrite_icmp(uint8_t* header, const Flow& flow, const FlowKey& to);

// `flow` is what parse_flow() found in this packet; afterwards it would find `to`.
inline void rewrite(uint8_t* header, const Flow& flow, const FlowKey& to) {
  if (flow.kind > Flow::kUdp) [[unlikely]]
    return rewrite_icmp(header, flow, to);
  uint8_t* transport = header + flow.transport;
  uint64_t added = rewrite_addresses(header, to.addresses) + difference(flow.key.ports(), to.ports());
  store(transport, to.ports());
  if (flow.kind == Flow::kTcp) {
    adjust_checksum(transport + tcp::kChecksum, added);
  } else {
    adjust_udp_checksum(transport + udp::kChecksum, added);
  }
}

}  // namespace flowkeel
