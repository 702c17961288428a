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

// For a TCP or UDP header, of which a quoted packet may have only eight bytes. `added` is from the addresses.
template <class Key>
void rewrite_ports(std::span<uint8_t> transport, const Key& to, uint64_t added) {
  added += difference(load<uint32_t>(transport.data()), to.ports());
  store(transport.data(), to.ports());
  if (to.protocol() == ip::kUdp) {
    adjust_udp_checksum(&transport[udp::kChecksum], added);
  } else if (transport.size() >= tcp::kChecksum + 2) {
    adjust_checksum(&transport[tcp::kChecksum], added);
  }
}

void rewrite_icmp(uint8_t* header, const Flow& flow, const FlowKey& to);

// `flow` is what parse_flow() found in this packet; afterwards it would find `to`.
[[gnu::always_inline]] inline void rewrite(uint8_t* header, const Flow& flow, const FlowKey& to) {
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
