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

// Some of FastClick's sources leave the network header annotation as the buffer's last packet had it, so it must lead
// to an IP packet to count against one at the start.
[[gnu::noinline]] inline Bytes marked_or_all(Bytes marked, Bytes all) {
  return check_ip_lengths(marked) != Drop::kNone && check_ip_lengths(all) == Drop::kNone ? all : marked;
}

// From the network header annotation, or else from the packet's start.
[[gnu::always_inline]] inline Bytes ip_bytes(const Packet* packet) {
  const Bytes all(packet->data(), packet->length());
  const uint8_t* header = packet->network_header();
  if (header <= packet->data() || header > packet->end_data()) [[likely]]
    return all;
  return marked_or_all({header, packet->end_data()}, all);
}

// An annotated copy; null if there is no memory.
inline Packet* make_ip_packet(Bytes bytes) {
  // The headroom takes an Ethernet header with a tag, and keeps the IP header aligned.
  Packet* packet = Packet::make(64, bytes.data(), bytes.size(), 0);
  if (packet != nullptr) annotate_ip(packet);
  return packet;
}

}  // namespace flowkeel
