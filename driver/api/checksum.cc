// Click's checksum functions, over the library's sums.
#include <clicknet/ip.h>

#include <flowkeel/net/headers.hh>

#include "driver/api/ip_options.hh"

namespace {

/// Where a source route that is still under way ends, or else the header's destination.
uint32_t final_destination(const uint8_t* header) {
  using namespace flowkeel;
  for (driver::IpOptions options({header, ip::header_size(header)}); options.next();) {
    const Bytes option = options.bytes();
    if (options.is_source_route() && option.size() >= 7 && option[2] <= option.size())
      return load<uint32_t>(option.last(4).data());
  }
  return load<uint32_t>(header + ip::kDestination);
}

}  // namespace

uint16_t click_in_cksum(const unsigned char* bytes, int length) {
  return flowkeel::checksum({bytes, static_cast<size_t>(length)});
}

uint16_t click_in_cksum_pseudohdr(uint32_t checksum, const click_ip* header, int length) {
  using namespace flowkeel;
  const auto* bytes = reinterpret_cast<const uint8_t*>(header);
  const uint64_t pseudo = uint64_t{load<uint32_t>(bytes + ip::kSource)} + final_destination(bytes) +
                          htons(bytes[ip::kProtocol]) + htons(length);
  return ~fold(pseudo + static_cast<uint16_t>(~checksum));
}
