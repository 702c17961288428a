#include "driver/ethernet/frames.hh"

#include <click/packet_anno.hh>
#include <flowkeel/net/bytes.hh>

namespace flowkeel::driver {

ArpMessage ArpMessage::of(const click_ether_arp& fields) {
  return {ntohs(fields.ea_hdr.ar_op), EtherAddress(fields.arp_sha), EtherAddress(fields.arp_tha),
          IPAddress(fields.arp_spa), IPAddress(fields.arp_tpa)};
}

std::optional<ArpMessage> ArpMessage::in_frame(const Packet* frame) {
  if (frame->length() < sizeof(click_ether) + sizeof(click_ether_arp)) return {};
  const auto fields = load<click_ether_arp>(frame->data() + sizeof(click_ether));
  const click_arp& kind = fields.ea_hdr;
  if (load<click_ether>(frame->data()).ether_type != htons(ETHERTYPE_ARP) ||
      kind.ar_hrd != htons(ARPHRD_ETHER) || kind.ar_pro != htons(ETHERTYPE_IP) || kind.ar_hln != 6 ||
      kind.ar_pln != 4)
    return {};
  return of(fields);
}

Packet* ArpMessage::make_frame(const EtherAddress& to, uint16_t vlan_annotation) const {
  click_ether_arp fields{{htons(ARPHRD_ETHER), htons(ETHERTYPE_IP), 6, 4, htons(operation)}, {}, {}, {}, {}};
  memcpy(fields.arp_sha, sender_ether.data(), sizeof fields.arp_sha);
  memcpy(fields.arp_spa, sender.data(), sizeof fields.arp_spa);
  memcpy(fields.arp_tha, target_ether.data(), sizeof fields.arp_tha);
  memcpy(fields.arp_tpa, target.data(), sizeof fields.arp_tpa);
  Packet* message = Packet::make(&fields, sizeof fields);
  if (!message) return nullptr;
  SET_VLAN_TCI_ANNO(message, vlan_annotation);
  return encapsulate(message, ethernet_header(to, sender_ether, ETHERTYPE_ARP));
}

}  // namespace flowkeel::driver
