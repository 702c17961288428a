// The TCP header (RFC 9293). Fields are in network byte order.
#pragma once
#include <cstdint>

#ifndef TH_FIN
#define TH_FIN 0x01
#define TH_SYN 0x02
#define TH_RST 0x04
#define TH_PUSH 0x08
#define TH_ACK 0x10
#define TH_URG 0x20
#endif
#define TH_ECE 0x40
#define TH_CWR 0x80

using tcp_seq_t = uint32_t;
#define SEQ_LT(a, b) (static_cast<int32_t>((a) - (b)) < 0)
#define SEQ_LEQ(a, b) (static_cast<int32_t>((a) - (b)) <= 0)
#define SEQ_GT(a, b) SEQ_LT(b, a)
#define SEQ_GEQ(a, b) SEQ_LEQ(b, a)

struct click_tcp {
  uint16_t th_sport;
  uint16_t th_dport;
  tcp_seq_t th_seq;
  tcp_seq_t th_ack;
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
  unsigned th_flags2 : 4, th_off : 4;
#else
  unsigned th_off : 4, th_flags2 : 4;
#endif
  uint8_t th_flags;
  uint16_t th_win;
  uint16_t th_sum;
  uint16_t th_urp;
};
