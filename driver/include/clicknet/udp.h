// The UDP header (RFC 768). Fields are in network byte order.
#pragma once
#include <cstdint>

struct click_udp {
  uint16_t uh_sport;
  uint16_t uh_dport;
  uint16_t uh_ulen;
  uint16_t uh_sum;
};
