// Offsets and constants of the headers that Flowkeel reads. Fields are loaded by offset after a length
// check; no packet is ever cast to a struct.
#pragma once

#include <flowkeel/net/address.hh>
#include <flowkeel/net/checksum.hh>
#include <flowkeel/net/drop.hh>

namespace flowkeel {

namespace ether {
inline constexpr size_t kSource = 6, kType = 12, kSize = 14, kTaggedSize = 18;
inline constexpr Be16 kIpv4 = Be16::of(0x0800), kArp = Be16::of(0x0806), kVlan = Be16::of(0x8100);
}  // namespace ether

namespace ip {
inline constexpr size_t kLength = 2, kFragment = 6, kTtl = 8, kProtocol = 9, kChecksum = 10, kSource = 12,
                        kDestination = 16, kSize = 20;
inline constexpr uint8_t kIcmp = 1, kTcp = 6, kUdp = 17;
inline constexpr uint16_t kDontFragment = 0x4000, kMoreFragments = 0x2000, kOffsetMask = 0x1fff;

inline size_t header_size(const uint8_t* header) { return (header[0] & 0xf) * size_t{4}; }
inline size_t length(const uint8_t* header) { return load<Be16>(header + kLength).value(); }
inline uint16_t fragment_field(const uint8_t* header) { return load<Be16>(header + kFragment).value(); }
inline bool is_fragment(const uint8_t* header) {
  return (load<uint16_t>(header + kFragment) & Be16::of(kMoreFragments | kOffsetMask).raw) != 0;
}

// Checks the version and that both lengths lie within `packet`.
inline Drop check_lengths(Bytes packet) {
  if (packet.size() < kSize) [[unlikely]]
    return Drop::kTruncated;
  const uint8_t* header = packet.data();
  if (header[0] < 0x45 || header[0] > 0x4f || length(header) < header_size(header)) [[unlikely]] {
    return Drop::kMalformed;
  }
  return length(header) > packet.size() ? Drop::kTruncated : Drop::kNone;
}

// Writes a header with no options and DF set.
inline void write_header(uint8_t* header, size_t length, uint8_t protocol, Ipv4 source, Ipv4 destination) {
  std::memset(header, 0, kSize);
  header[0] = 0x45;
  store(header + kLength, Be16::of(length));
  store(header + kFragment, Be16::of(kDontFragment));
  header[kTtl] = 64;
  header[kProtocol] = protocol;
  store(header + kSource, source);
  store(header + kDestination, destination);
  set_checksum({header, kSize}, kChecksum);
}
}  // namespace ip

namespace tcp {
inline constexpr size_t kSequence = 4, kAcknowledgment = 8, kOffset = 12, kFlags = 13, kChecksum = 16,
                        kSize = 20;
inline constexpr uint8_t kFin = 0x01, kSyn = 0x02, kRst = 0x04, kAck = 0x10;
inline constexpr uint8_t kEndOfOptions = 0, kNoOperation = 1, kSack = 5;

inline size_t header_size(const uint8_t* header) { return (header[kOffset] >> 4) * size_t{4}; }
}  // namespace tcp

namespace udp {
inline constexpr size_t kLength = 4, kChecksum = 6, kSize = 8;
}  // namespace udp

namespace icmp {
inline constexpr size_t kChecksum = 2, kIdentifier = 4, kSize = 8;
inline constexpr uint8_t kEchoReply = 0, kUnreachable = 3, kSourceQuench = 4, kRedirect = 5, kEcho = 8,
                         kTimeExceeded = 11, kParameterProblem = 12;
inline constexpr uint8_t kFragmentationNeeded = 4;

inline bool is_error(uint8_t type) {
  return type == kUnreachable || type == kTimeExceeded || type == kParameterProblem;
}
}  // namespace icmp

}  // namespace flowkeel
