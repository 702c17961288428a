// Ethernet, 802.1Q and ARP (RFC 826) headers. Fields are in network byte order.
#pragma once
#include <cstdint>

#define ETHERTYPE_IP 0x0800
#define ETHERTYPE_ARP 0x0806
#define ETHERTYPE_8021Q 0x8100
#define ETHERTYPE_IP6 0x86DD

#define ARPHRD_ETHER 1
#define ARPOP_REQUEST 1
#define ARPOP_REPLY 2

struct __attribute__((packed)) click_ether {
  uint8_t ether_dhost[6];
  uint8_t ether_shost[6];
  uint16_t ether_type;
};

struct __attribute__((packed)) click_ether_vlan {
  uint8_t ether_dhost[6];
  uint8_t ether_shost[6];
  uint16_t ether_vlan_proto;
  uint16_t ether_vlan_tci;
  uint16_t ether_vlan_encap_proto;
};

struct click_arp {
  uint16_t ar_hrd;
  uint16_t ar_pro;
  uint8_t ar_hln;
  uint8_t ar_pln;
  uint16_t ar_op;
};

struct click_ether_arp {
  click_arp ea_hdr;
  uint8_t arp_sha[6];
  uint8_t arp_spa[4];
  uint8_t arp_tha[6];
  uint8_t arp_tpa[4];
};
