// Click packets that start at an IP header of either version.
#pragma once

#include <click/config.h>

#include <click/packet.hh>

#include <flowkeel/net/headers6.hh>

namespace flowkeel {

// As CheckIPHeader and MarkIP6Header would. The destination annotation is only for IPv4.
inline void annotate_ip(Packet* packet) {
  const uint8_t* header = packet->data();
  if (header[0] >> 4 == 6) return packet->set_network_header(header, ip6::kSize);
  packet->set_network_header(header, ip::header_size(header));
  packet->set_dst_ip_anno(IPAddress(load<uint32_t>(header + ip::kDestination)));
}

// An annotated copy; null if there is no memory.
inline Packet* make_ip_packet(Bytes bytes) {
  // The headroom takes an Ethernet header with a tag, and keeps the IP header aligned.
  Packet* packet = Packet::make(64, bytes.data(), bytes.size(), 0);
  if (packet != nullptr) annotate_ip(packet);
  return packet;
}

}  // namespace flowkeel
