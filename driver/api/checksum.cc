#include "driver/api/checksum.hh"

#include <clicknet/ip.h>

using flowkeel::driver::fold_sum;
using flowkeel::driver::sum_words;

uint16_t click_in_cksum(const unsigned char* bytes, int length) {
  return ~fold_sum(sum_words(bytes, length));
}

uint16_t click_in_cksum_pseudohdr(uint32_t checksum, const click_ip* header, int length) {
  const uint64_t pseudo =
      uint64_t{header->ip_src.s_addr} + header->ip_dst.s_addr + htons(header->ip_p) + htons(length);
  return ~fold_sum(pseudo + static_cast<uint16_t>(~checksum));
}
