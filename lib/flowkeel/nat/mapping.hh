// What a NAT remembers.
#pragma once

#include <flowkeel/functions/progress.hh>
#include <flowkeel/nat/forwards.hh>

namespace flowkeel::nat {

// Sides are numbered as a function's ports are.
inline constexpr unsigned kInside = 0, kOutside = 1;

// The end that the NAT translates, in a packet from `side`.
template <class Key>
Endpoint<typename Key::Address> near_end(const Key& key, unsigned side) {
  if (side == kInside) return {key.source(), key.source_port()};
  return {key.destination(), key.destination_port()};
}

// The peer's end.
template <class Key>
Endpoint<typename Key::Address> far_end(const Key& key, unsigned side) {
  return near_end(key, 1 - side);
}

// The key of a packet from `side`.
template <class Key, class End = Endpoint<typename Key::Address>>
Key key_between(const End& near, const End& far, uint8_t protocol, unsigned side) {
  if (side == kInside) return Key::of(near.address, near.port, far.address, far.port, protocol);
  return Key::of(far.address, far.port, near.address, near.port, protocol);
}

enum class Style : uint8_t {
  kEndpoint,  // one mapping for an inside endpoint, whomever it talks to (RFC 4787, REQ-1)
  kFlow,      // one mapping for a 5-tuple
};

// One table holds all three, and tags keep their keys apart.
enum class Role : uint8_t {
  kMapping,    // gives an inside endpoint, or one flow of it, a public endpoint
  kPermit,     // lets one more peer through an endpoint mapping's filter
  kForwarded,  // one connection of a port forward
};

template <class Key>
Key tagged(const Key& key, Role role, unsigned side) {
  return key.tagged(2 * static_cast<uint8_t>(role) + side);
}

template <class Key>
struct Mapping {
  using End = Endpoint<typename Key::Address>;

  // What a packet from each side matches. An endpoint mapping's keys leave out the peer.
  std::array<Key, 2> keys;
  // `progress` follows the connection to this peer. Once the endpoint has two connections, the end of one says
  // nothing of the other, and only the long timeout applies.
  End peer;
  Role role = Role::kMapping;
  bool shared = false;
  TcpProgress progress;

  uint8_t protocol() const { return keys[0].protocol(); }
  bool has_one_peer(Style style) const { return role != Role::kMapping || style == Style::kFlow; }
  End inside() const { return near_end(keys[kInside], kInside); }
  End outside() const { return near_end(keys[kOutside], kOutside); }

  Key key(unsigned which) const { return keys[which]; }
  void describe(auto& field) {
    field("keys", keys);
    field("peer", peer.address.raw);
    field("peer_port", peer.port.raw);
    field("role", role);
    field("shared", shared);
    field("progress", progress);
  }
};

// An inside host, for as long as it has mappings.
template <class Address>
struct Host {
  Address address;
  Address paired;        // its public address (RFC 4787, REQ-2)
  uint32_t entries = 0;  // mappings and permits

  Address key(unsigned) const { return address; }
  void describe(auto& field) {
    field("address", address.raw);
    field("paired", paired.raw);
    field("entries", entries);
  }
};

}  // namespace flowkeel::nat
