// Offsets and constants of IPv6 and ICMPv6, and the walk over extension headers.
#pragma once

#include <flowkeel/net/address6.hh>
#include <flowkeel/net/headers.hh>

namespace flowkeel {

namespace ether {
inline constexpr Be16 kIpv6 = Be16::of(0x86dd);
}  // namespace ether

namespace ip6 {
inline constexpr size_t kPayloadLength = 4, kNextHeader = 6, kHopLimit = 7, kSource = 8, kDestination = 24,
                        kSize = 40, kLeastMtu = 1280;
inline constexpr uint8_t kHopByHop = 0, kRouting = 43, kFragment = 44, kIcmp = 58, kDestinationOptions = 60;
// Within a Fragment header. The offset is in bytes.
inline constexpr size_t kFragmentField = 2, kFragmentId = 4, kFragmentSize = 8;
inline constexpr uint16_t kMoreFragments = 1, kOffsetMask = 0xfff8;
inline constexpr unsigned kMostExtensions = 8;

inline size_t length(const uint8_t* header) { return kSize + load<Be16>(header + kPayloadLength).value(); }

// Checks the version and that the length lies within `packet`.
inline Drop check_lengths(Bytes packet) {
  if (packet.size() < kSize) return Drop::kTruncated;
  if (packet[0] >> 4 != 6) return Drop::kMalformed;
  return length(packet.data()) > packet.size() ? Drop::kTruncated : Drop::kNone;
}

// What follows the fixed header.
struct Layers {
  uint8_t protocol = 0;
  uint16_t transport = kSize;    // its offset; in a later fragment, that of the fragment's data
  uint16_t fragment = 0;         // offset of the Fragment header, if there is one
  uint16_t before_fragment = 0;  // offset of the Next Header byte that names it
  uint16_t fragment_field = 0;   // zero in a whole packet, also in one that has the header (RFC 6946)
  bool source_routed = false;  // a Routing header has segments left, so the destination is not the final one
};

// `packet` has at least a fixed header. It may be cut short, as a quoted one is.
Drop walk(Bytes packet, Layers& layers);

// What the pseudo-header adds to a transport checksum (RFC 8200, 8.1).
inline uint64_t pseudo_sum(const uint8_t* header, uint8_t protocol, size_t size) {
  return sum_words({header + kSource, 2 * sizeof(Ipv6)}) + Be16::of(size).raw + Be16::of(protocol).raw;
}

// Zero when `message` already holds its correct checksum.
inline uint16_t transport_checksum(const uint8_t* header, uint8_t protocol, Bytes message) {
  return ~fold(pseudo_sum(header, protocol, message.size()) + sum_words(message));
}

inline void set_transport_checksum(const uint8_t* header, uint8_t protocol, std::span<uint8_t> message,
                                   size_t field) {
  store<uint16_t>(&message[field], 0);
  store(&message[field], transport_checksum(header, protocol, message));
}

// `length` includes this header.
inline void write_header(uint8_t* header, size_t length, uint8_t protocol, const Ipv6& source,
                         const Ipv6& destination) {
  store_be32(header, 6U << 28);
  store(header + kPayloadLength, Be16::of(length - kSize));
  header[kNextHeader] = protocol;
  header[kHopLimit] = 64;
  store(header + kSource, source);
  store(header + kDestination, destination);
}
}  // namespace ip6

// The header is laid out as ICMP's.
namespace icmp6 {
inline constexpr uint8_t kUnreachable = 1, kTooBig = 2, kTimeExceeded = 3, kParameterProblem = 4, kEcho = 128,
                         kEchoReply = 129;

inline bool is_error(uint8_t type) { return type < 128; }
}  // namespace icmp6

// For packets of either version.

inline bool is_ipv6(Bytes packet) { return !packet.empty() && packet[0] >> 4 == 6; }
inline Drop check_ip_lengths(Bytes packet) {
  return is_ipv6(packet) ? ip6::check_lengths(packet) : ip::check_lengths(packet);
}
inline size_t ip_length(const uint8_t* header) {
  return header[0] >> 4 == 6 ? ip6::length(header) : ip::length(header);
}

}  // namespace flowkeel
