// Addresses, prefixes and port ranges, and their text forms.
#pragma once

#include <flowkeel/net/bytes.hh>

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace flowkeel {

// An IPv4 address as it lies in a packet.
struct Ipv4 {
  uint32_t raw = 0;

  static constexpr Ipv4 of(uint32_t value) { return {__builtin_bswap32(value)}; }
  constexpr uint32_t value() const { return __builtin_bswap32(raw); }
  // False for 0/8, loopback, multicast and above, which no router forwards (RFC 1812, 5.3.7).
  constexpr bool routable() const {
    uint8_t first = raw & 0xff;
    return first != 0 && first != 127 && first < 224;
  }
  bool operator==(const Ipv4&) const = default;
};

struct Prefix {
  Ipv4 address;  // may have host bits set: an interface's address with its subnet
  uint8_t length = 0;

  constexpr uint32_t mask() const { return Ipv4::of(length == 0 ? 0 : ~0U << (32 - length)).raw; }
  constexpr bool contains(Ipv4 other) const { return ((address.raw ^ other.raw) & mask()) == 0; }
};

struct PortRange {
  uint16_t low = 0;
  uint16_t high = 65535;

  constexpr bool contains(uint16_t port) const { return port >= low && port <= high; }
  constexpr uint32_t size() const { return high - low + 1U; }
};

using Mac = std::array<uint8_t, 6>;
inline constexpr Mac kBroadcastMac = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};

std::optional<uint64_t> parse_number(std::string_view text, uint64_t most, int base = 10);
std::optional<Ipv4> parse_ipv4(std::string_view text);
// "A.B.C.D/N", or a bare address as /32.
std::optional<Prefix> parse_prefix(std::string_view text);
// "P" or "P-Q".
std::optional<PortRange> parse_ports(std::string_view text);
std::optional<Mac> parse_mac(std::string_view text);

std::string to_string(Ipv4 address);

}  // namespace flowkeel
