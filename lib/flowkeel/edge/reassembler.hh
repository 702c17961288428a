// Puts IPv4 and IPv6 datagrams together again. All of it is soft state.
#pragma once

#include <flowkeel/edge/datagrams.hh>

#include <list>
#include <map>
#include <unordered_map>

namespace flowkeel::edge {

[[gnu::pure]] bool is_ipv6_fragment(Bytes packet);

// For either version; nothing in `packet` is trusted. An atomic IPv6 fragment is a whole datagram (RFC 6946).
inline bool is_fragment(Bytes packet) {
  // One test dismisses a whole IPv4 packet: of the bit in which the versions differ, and of its fragment field.
  constexpr uint64_t kSuspect = 0x20 | uint64_t{Be16::of(ip::kMoreFragments | ip::kOffsetMask).raw}
                                           << 8 * ip::kFragment;
  if (packet.size() < ip::kSize || (load<uint64_t>(packet.data()) & kSuspect) == 0) [[likely]]
    return false;
  return is_ipv6(packet) ? is_ipv6_fragment(packet) : ip::is_fragment(packet.data());
}

class Reassembler {
 public:
  using Clock = uint64_t;  // milliseconds

  // With its headers. The fabric and the logs give a packet's length 16 bits.
  static constexpr size_t kLongest = UINT16_MAX;

  struct Limits {
    size_t bytes = 16 << 20;
    size_t datagrams = 8192;
    Clock timeout = 15'000;  // from the first fragment to arrive
  };

  struct Whole {
    // The headers are the first fragment's. may_fragment() holds: IPv4's DF bit is clear, and IPv6's Fragment header
    // stays, with no offset and no more to come.
    Datagram bytes;
    size_t largest_fragment = 0;
  };

  // Every fragment that does not become part of a Whole is in the end counted in `drops`.
  Reassembler(DropCounters& drops, Limits limits, uint64_t seed);
  explicit Reassembler(DropCounters& drops);

  // Takes a packet for which is_fragment() holds. Returns a datagram if this was the last piece missing. Only
  // fragments with the same `scope`, such as a VLAN, are joined.
  std::optional<Whole> add(Bytes packet, Clock now, uint64_t scope = 0);
  void expire(Clock now);

  size_t datagrams() const { return index_.size(); }
  size_t bytes() const { return bytes_; }

 private:
  struct Key {
    Ipv6 source;
    Ipv6 destination;
    uint64_t rest = 0;  // the identification; for IPv4 also the protocol, and a bit that says so
    uint64_t scope = 0;

    bool operator==(const Key&) const = default;
  };
  struct Hash {
    uint64_t seed;
    size_t operator()(const Key& key) const;
  };
  struct Fragment;

  struct Partial {
    Key key;
    Clock due = 0;
    uint64_t serial = 0;  // within its share
    Datagram header;      // the first fragment's
    std::map<uint32_t, Datagram> pieces;
    size_t received = 0;
    size_t total = 0;  // known once the last fragment has come
    size_t largest = 0;
    size_t bytes = 0;
    uint8_t ecn_seen = 0;  // a bit for each codepoint
    bool spoilt = false;
  };
  using Place = std::list<Partial>::iterator;

  // Senders are hashed to shares. Room is taken from the fullest, so that a flood displaces only itself.
  struct Share {
    std::list<Partial> partials;  // oldest first
    size_t bytes = 0;
    uint64_t started = 0;
  };

  static Drop parse(Bytes packet, Fragment& fragment);
  static bool fits(const Partial& partial, const Fragment& fragment);
  Place find_or_start(Share& share, const Key& key, Clock now);
  void keep(Share& share, Partial& partial, const Fragment& fragment);
  std::optional<Whole> finish(Share& share, Place place);
  void empty_out(Share& share, Partial& partial, Drop reason);
  void remove(Share& share, Place place, Drop reason);
  void make_room();

  DropCounters& drops_;
  Limits limits_;
  std::unordered_map<Key, Place, Hash> index_;
  std::array<Share, 64> shares_;
  size_t bytes_ = 0;
  Clock next_due_ = ~Clock{0};
};

}  // namespace flowkeel::edge
