// Makes Ethernet frames, and makes and reads ARP messages for IPv4 (RFC 826).
#pragma once
#include <clicknet/ether.h>

#include <click/etheraddress.hh>
#include <click/packet.hh>
#include <optional>

namespace flowkeel::driver {

inline click_ether ethernet_header(const EtherAddress& to, const EtherAddress& from, uint16_t type) {
  click_ether header;
  memcpy(header.ether_dhost, to.data(), sizeof header.ether_dhost);
  memcpy(header.ether_shost, from.data(), sizeof header.ether_shost);
  header.ether_type = htons(type);
  return header;
}

/// Null, with the packet freed, if memory is short.
inline Packet* encapsulate(Packet* packet, const click_ether& header) {
  WritablePacket* frame = packet->push_mac_header(sizeof header);
  if (frame) memcpy(frame->data(), &header, sizeof header);
  return frame;
}

struct ArpMessage {
  uint16_t operation = 0;
  EtherAddress sender_ether, target_ether;
  IPAddress sender, target;

  static ArpMessage of(const click_ether_arp& fields);
  /// Nothing unless the packet starts with the Ethernet header of a whole, well-formed message.
  static std::optional<ArpMessage> in_frame(const Packet* frame);
  /// A frame from the sender, with its headers marked. Null if memory is short.
  Packet* make_frame(const EtherAddress& to, uint16_t vlan_annotation) const;
};

}  // namespace flowkeel::driver
