// The IPv4 header (RFC 791) and the Internet checksum (RFC 1071). Fields are in network byte order.
#pragma once
#include <netinet/in.h>

#include <cstdint>

#define IP_PROTO_ICMP 1
#define IP_PROTO_IGMP 2
#define IP_PROTO_IPIP 4
#define IP_PROTO_TCP 6
#define IP_PROTO_UDP 17
#define IP_PROTO_DCCP 33
#define IP_PROTO_GRE 47
#define IP_PROTO_ICMP6 58
#define IP_PROTO_SCTP 132
#define IP_PROTO_UDPLITE 136

// <netinet/ip.h> has the same names.
#ifndef IPOPT_EOL
#define IPOPT_COPY 0x80
#define IPOPT_EOL 0
#define IPOPT_NOP 1
#define IPOPT_RR 7
#define IPOPT_TS 68
#define IPOPT_LSRR 131
#define IPOPT_SSRR 137
#define IPOPT_RA 148
#define IPOPT_TS_TSONLY 0
#define IPOPT_TS_TSANDADDR 1
#define IPOPT_TS_PRESPEC 3
#endif

#ifndef IP_DF
#define IP_RF 0x8000
#define IP_DF 0x4000
#define IP_MF 0x2000
#define IP_OFFMASK 0x1fff
#endif
#define IP_ISFRAG(header) (((header)->ip_off & htons(IP_MF | IP_OFFMASK)) != 0)
#define IP_FIRSTFRAG(header) (((header)->ip_off & htons(IP_OFFMASK)) == 0)

struct click_ip {
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
  unsigned ip_hl : 4, ip_v : 4;
#else
  unsigned ip_v : 4, ip_hl : 4;
#endif
  uint8_t ip_tos;
  uint16_t ip_len;
  uint16_t ip_id;
  uint16_t ip_off;
  uint8_t ip_ttl;
  uint8_t ip_p;
  uint16_t ip_sum;
  struct in_addr ip_src;
  struct in_addr ip_dst;
};

/// The value for a checksum field that was zero; 0 over bytes that hold their right checksum.
uint16_t click_in_cksum(const unsigned char* bytes, int length);
/// Adds the pseudo-header to a click_in_cksum() over `length` bytes of TCP or UDP. The whole IP header must be
/// there: under a source route, the final destination is in its options.
uint16_t click_in_cksum_pseudohdr(uint32_t checksum, const click_ip* header, int length);

/// Follows a change of one 16-bit word (RFC 1624, equation 3).
inline void click_update_in_cksum(uint16_t* checksum, uint16_t old_word, uint16_t new_word) {
  uint32_t sum = uint32_t{uint16_t(~*checksum)} + uint16_t(~old_word) + new_word;
  sum = (sum & 0xFFFF) + (sum >> 16);
  *checksum = static_cast<uint16_t>(~(sum + (sum >> 16)));
}
