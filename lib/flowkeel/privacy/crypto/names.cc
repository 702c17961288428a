#include <flowkeel/privacy/crypto/names.hh>

namespace flowkeel::privacy {
namespace {

constexpr unsigned kHalfBits = 48;
constexpr uint64_t kHalfMask = (uint64_t{1} << kHalfBits) - 1;
constexpr unsigned kCheckBits = 40;

Ipv6 name_with(Labels labels, Block suffix) {
  return Ipv6::of(first_address(labels.address) | suffix << 32 >> 32);
}

uint64_t packed(Labels labels) { return labels.address | uint64_t{labels.port.raw} << 24; }
uint64_t details(const Endpoint& end) { return end.port.raw | end.protocol << 16 | (end.ipv4 ? 1 << 24 : 0); }
Block block_of(const Ipv6& address) { return std::bit_cast<Block>(address); }

std::array<uint8_t, 5> tweak_of(Labels labels) {
  uint64_t word = packed(labels);
  return load<std::array<uint8_t, 5>>(reinterpret_cast<const uint8_t*>(&word));
}

}  // namespace

Namer::Namer(const Keys& keys)
    : flows_(keys.naming_key("flow")),
      endpoints6_(keys.naming_key("endpoint6")),
      endpoints4_(keys.naming_key("endpoint4"), 256, 12) {}

// CBC-MAC is a PRF where all of a key's inputs have one length, as here.
Ipv6 Namer::in_flow(const Endpoint& own, const Endpoint& peer, Labels labels) const {
  bool first = std::pair(own.address.raw, own.port.raw) <= std::pair(peer.address.raw, peer.port.raw);
  const Endpoint& low = first ? own : peer;
  const Endpoint& high = first ? peer : own;
  Block rest = Block{packed(labels) << 1 | (first ? 1 : 0)} << 64 | details(low) << 32 | details(high);
  return name_with(labels, flows_(flows_(flows_(block_of(low.address)) ^ block_of(high.address)) ^ rest));
}

Ipv6 Namer::alone(const Endpoint& own, Labels labels) const {
  if (!own.ipv4) {
    Block rest = Block{packed(labels)} << 64 | details(own);
    return name_with(labels, endpoints6_(endpoints6_(block_of(own.address)) ^ rest));
  }
  uint64_t left = uint64_t{narrowed(own.address).value()} << 16 | own.port.value();
  Ff1::Halves suffix = endpoints4_.encrypt(tweak_of(labels), {left, uint64_t{own.protocol} << kCheckBits});
  return name_with(labels, Block{suffix.left} << kHalfBits | suffix.right);
}

std::optional<Endpoint> Namer::reveal(const Ipv6& name, Be16 port_label) const {
  Labels labels{label_of(name), port_label};
  Ipv6::Number number = name.value();
  if (name_with(labels, number) != name) return std::nullopt;
  auto [left, right] = endpoints4_.decrypt(
      tweak_of(labels),
      {static_cast<uint64_t>(number >> kHalfBits) & kHalfMask, static_cast<uint64_t>(number) & kHalfMask});
  if (right << (64 - kCheckBits) != 0) return std::nullopt;
  return Endpoint{widened(Ipv4::of(left >> 16)), Be16::of(left), static_cast<uint8_t>(right >> kCheckBits),
                  true};
}

}  // namespace flowkeel::privacy
