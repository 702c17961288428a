// A sealed packet, as docs/private.md draws it: an IPv6 header, a Destination Option with the seal and the original
// headers, a transport header made afresh, and the original payload, which never moves.
#pragma once

#include <flowkeel/privacy/crypto/contexts.hh>
#include <flowkeel/privacy/rules/cipher_policy.hh>

namespace flowkeel::privacy {

// For experiments (RFC 4727). Nodes that do not know it skip it.
inline constexpr uint8_t kSealOption = 0x1e;
inline constexpr size_t kSealAt = ip6::kSize + 4, kCarriedAt = kSealAt + Sealer::kSize;
inline constexpr size_t kMostCarried = 212;  // an option's length is one byte
// What sealing adds to any packet but an ICMP error, and to one of those.
inline constexpr size_t kMostOverhead = 112, kMostErrorOverhead = 156;

constexpr uint8_t form_of(Direction direction) { return 0x10 | index(direction); }

// A whole packet of either version, before it is sealed or after it is opened.
struct Clear {
  std::span<uint8_t> bytes;
  Flow6 flow;
  uint8_t protocol = 0;  // the packet's own, where an error's key has that of the packet which it quotes
  uint8_t carried = 0;   // the bytes of header that travel in the option

  bool ipv4() const { return is_ipv4(flow.key); }
  bool is_icmp() const { return protocol == (ipv4() ? ip::kIcmp : ip6::kIcmp); }
  uint8_t* transport() const { return bytes.data() + flow.transport; }
  uint8_t ttl() const { return bytes[ipv4() ? ip::kTtl : ip6::kHopLimit]; }
  uint8_t dscp() const { return ipv4() ? bytes[1] >> 2 : load<Be16>(bytes.data()).value() >> 6 & 63; }
  // With no port.
  Endpoint sender() const;
};

// Nothing in `packet` is trusted. An ICMP error whose quote is of no use is taken for a message with no flow.
Drop read_clear(std::span<uint8_t> packet, Clear& clear);
bool checksums_hold(const Clear& clear);
// Lowers a SYN's maximum segment size, so that full segments have at most `mtu` bytes.
void clamp_mss(const Clear& clear, size_t mtu);

// The transport header that stands for a clear packet's, with no checksum yet. An error's includes the quote.
struct OuterTransport {
  // A NAT adjusts a quoted segment's checksum, which must therefore not lie in the ciphertext.
  static constexpr size_t kErrorSize = icmp::kSize + ip6::kSize + tcp::kSize;

  std::array<uint8_t, kErrorSize> bytes;
  uint8_t size = 0;
  uint8_t protocol = 0;
};

// `names` is what the clear flow's key is called.
void disguise(const Clear& clear, const FlowKey6& names, OuterTransport& outer);
// Undoes disguise() as far as the names. `header` is the sealed packet's fixed header.
FlowKey6 names_in(const uint8_t* header, const OuterTransport& outer, const Clear& clear);
// Whether `outer` is what disguise() would make, but for what a NAT changes.
bool disguises(const OuterTransport& outer, const Clear& clear, const FlowKey6& names);

constexpr size_t options_size(size_t carried) { return (kCarriedAt - ip6::kSize + carried + 7) / 8 * 8; }
inline size_t overhead_of(const Clear& clear, const OuterTransport& outer) {
  return ip6::kSize + options_size(clear.carried) + outer.size - clear.carried;
}

// Works in place, and needs overhead_of() bytes before the packet.
std::span<uint8_t> seal_packet(const Clear& clear, const OuterTransport& outer, const Ipv6& source,
                               const Ipv6& destination, Revealed revealed, Sealer& sealer);

struct Sealed {
  std::span<uint8_t> bytes;
  OuterTransport transport;
  uint8_t carried = 0;

  ContextId context() const { return load<ContextId>(&bytes[kSealAt]); }
  uint32_t counter() const { return load_be32(&bytes[kSealAt + Sealer::kCounter]); }
};

// Nothing in `packet` is trusted.
Drop read_sealed(std::span<uint8_t> packet, Sealed& sealed);
// Works in place, and leaves the fixed header and the seal as they are. Empty if the tag is wrong.
std::span<uint8_t> open_packet(const Sealed& sealed, Gcm& gcm);

// A sealed datagram is whole, so its fragment offset is free to say how large its fragments were.
void note_fragment_size(std::span<uint8_t> datagram, size_t largest);
// Clears the note. Returns the size, or 0 if there is none.
size_t take_fragment_size(std::span<uint8_t> datagram);

}  // namespace flowkeel::privacy
