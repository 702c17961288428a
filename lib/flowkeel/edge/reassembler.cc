#include <flowkeel/edge/reassembler.hh>
#include <flowkeel/net/hash.hh>

#include <algorithm>
#include <utility>

namespace flowkeel::edge {
namespace {

// What a piece costs besides its bytes, so that tiny ones cannot take more memory than is allowed.
constexpr size_t kPieceOverhead = 128;
constexpr uint64_t kIpv4Key = uint64_t{1} << 40;
// IPv4's identification has 16 bits. A datagram is given up once its sender may be about to use the number again,
// or pieces of two would be joined (RFC 4963).
constexpr uint64_t kFurthestBehind = 16384;
constexpr uint8_t kNotEct = 0, kCongested = 3;

// Whether a first fragment holds all that a filter would read (RFC 1858, RFC 7112).
bool has_transport_header(uint8_t protocol, Bytes transport) {
  if (protocol != ip::kTcp) return transport.size() >= udp::kSize;
  return transport.size() >= tcp::kSize && transport.size() >= tcp::header_size(transport.data());
}

}  // namespace

struct Reassembler::Fragment {
  Key key;
  Bytes header;
  Bytes data;
  size_t offset = 0;
  bool more = false;
  uint8_t ecn = 0;

  size_t end() const { return offset + data.size(); }
};

bool is_ipv6_fragment(Bytes packet) {
  if (packet.size() < ip6::kSize + ip6::kFragmentSize) return false;
  if (uint8_t next = packet[ip6::kNextHeader]; next == ip::kTcp || next == ip::kUdp) return false;
  ip6::Layers layers;
  ip6::walk(packet.first(std::min(packet.size(), ip6::length(packet.data()))), layers);
  return layers.fragment_field != 0;
}

size_t Reassembler::Hash::operator()(const Key& key) const { return hash_key(key, seed); }

Reassembler::Reassembler(DropCounters& drops, Limits limits, uint64_t seed)
    : drops_(drops), limits_(limits), index_(0, Hash{seed}) {}

Reassembler::Reassembler(DropCounters& drops) : Reassembler(drops, Limits(), random_seed()) {}

Drop Reassembler::parse(Bytes packet, Fragment& fragment) {
  if (Drop drop = check_ip_lengths(packet); drop != Drop::kNone) return drop;
  const uint8_t* header = packet.data();
  packet = packet.first(ip_length(header));
  uint8_t protocol = 0;
  size_t transport = 0;
  if (is_ipv6(packet)) {
    ip6::Layers layers;
    if (Drop drop = ip6::walk(packet, layers); drop != Drop::kNone) return drop;
    if (layers.fragment == 0) return Drop::kMalformed;
    fragment.key = {load<Ipv6>(header + ip6::kSource), load<Ipv6>(header + ip6::kDestination),
                    load<uint32_t>(header + layers.fragment + ip6::kFragmentId)};
    fragment.header = packet.first(layers.fragment + ip6::kFragmentSize);
    fragment.offset = layers.fragment_field & ip6::kOffsetMask;
    fragment.more = (layers.fragment_field & ip6::kMoreFragments) != 0;
    fragment.ecn = header[1] >> 4 & 3;
    protocol = layers.protocol;
    transport = layers.transport;
  } else {
    protocol = header[ip::kProtocol];
    transport = ip::header_size(header);
    // The whole gets a new checksum, which must not vouch for a damaged header.
    if (checksum(packet.first(transport)) != 0) return Drop::kBadChecksum;
    fragment.key = {{{load<uint32_t>(header + ip::kSource)}},
                    {{load<uint32_t>(header + ip::kDestination)}},
                    kIpv4Key | uint64_t{protocol} << 32 | load<uint16_t>(header + kIpv4Identification)};
    fragment.header = packet.first(transport);
    fragment.offset = (ip::fragment_field(header) & ip::kOffsetMask) * size_t{8};
    fragment.more = (ip::fragment_field(header) & ip::kMoreFragments) != 0;
    fragment.ecn = header[1] & 3;
  }
  fragment.data = packet.subspan(fragment.header.size());
  if (fragment.data.empty() || (fragment.more && fragment.data.size() % 8 != 0)) return Drop::kMalformed;
  if (fragment.header.size() + fragment.end() > kLongest) return Drop::kTooBig;
  if (fragment.offset == 0 && !has_transport_header(protocol, packet.subspan(transport)))
    return Drop::kTruncated;
  return Drop::kNone;
}

// False if it overlaps another piece, or disagrees about where the datagram ends.
bool Reassembler::fits(const Partial& partial, const Fragment& fragment) {
  auto after = partial.pieces.lower_bound(fragment.offset);
  if (after != partial.pieces.end() && (after->first < fragment.end() || !fragment.more)) return false;
  if (partial.total != 0 && (!fragment.more || fragment.end() >= partial.total)) return false;
  if (after == partial.pieces.begin()) return true;
  const auto& [start, before] = *std::prev(after);
  return start + before.size() <= fragment.offset;
}

std::optional<Reassembler::Whole> Reassembler::add(Bytes packet, Clock now, uint64_t scope) {
  expire(now);
  Fragment fragment;
  if (Drop drop = parse(packet, fragment); drop != Drop::kNone) {
    drops_.count(drop);
    return std::nullopt;
  }
  fragment.key.scope = scope;
  Share& share = shares_[hash_key(fragment.key.source, index_.hash_function().seed) % shares_.size()];
  auto place = find_or_start(share, fragment.key, now);
  Partial& partial = *place;

  if (partial.spoilt || !fits(partial, fragment)) {
    drops_.count(Drop::kFragmentOverlap);
    // A network may deliver a fragment twice (RFC 8200, 4.5). Any other overlap spoils the datagram, along with
    // the fragments that are still to come (RFC 5722).
    auto same = partial.pieces.find(fragment.offset);
    bool repeated = same != partial.pieces.end() && std::ranges::equal(same->second, fragment.data) &&
                    fragment.more == (fragment.end() != partial.total);
    if (!repeated) {
      empty_out(share, partial, Drop::kFragmentOverlap);
      partial.spoilt = true;
    }
    return std::nullopt;
  }
  keep(share, partial, fragment);
  if (partial.received == partial.total) return finish(share, place);
  make_room();
  return std::nullopt;
}

Reassembler::Place Reassembler::find_or_start(Share& share, const Key& key, Clock now) {
  if (auto found = index_.find(key); found != index_.end()) {
    if ((key.rest & kIpv4Key) == 0 || share.started - found->second->serial <= kFurthestBehind)
      return found->second;
    remove(share, found->second, Drop::kFragmentTimeout);
  }
  auto place = share.partials.emplace(share.partials.end());
  place->key = key;
  place->due = now + limits_.timeout;
  place->serial = share.started++;
  next_due_ = std::min(next_due_, place->due);
  index_.emplace(key, place);
  return place;
}

void Reassembler::keep(Share& share, Partial& partial, const Fragment& fragment) {
  partial.pieces.emplace(fragment.offset, Datagram(fragment.data.begin(), fragment.data.end()));
  if (fragment.offset == 0) partial.header.assign(fragment.header.begin(), fragment.header.end());
  if (!fragment.more) partial.total = fragment.end();
  size_t size = fragment.header.size() + fragment.data.size();
  partial.received += fragment.data.size();
  partial.largest = std::max(partial.largest, size);
  partial.ecn_seen |= 1 << fragment.ecn;
  for (size_t* bytes : {&partial.bytes, &share.bytes, &bytes_}) *bytes += size + kPieceOverhead;
}

std::optional<Reassembler::Whole> Reassembler::finish(Share& share, Place place) {
  Partial& partial = *place;
  // A mark of congestion on any fragment must not be lost (RFC 3168, 5.3).
  bool congested = (partial.ecn_seen & 1 << kCongested) != 0;
  bool too_long = partial.header.size() + partial.total > kLongest;
  if (too_long || (congested && (partial.ecn_seen & 1 << kNotEct) != 0)) {
    remove(share, place, too_long ? Drop::kTooBig : Drop::kMalformed);
    return std::nullopt;
  }
  Whole whole{std::move(partial.header), partial.largest};
  Datagram& bytes = whole.bytes;
  size_t header = bytes.size();
  bytes.reserve(header + partial.total);
  for (const auto& [offset, piece] : std::exchange(partial.pieces, {}))
    bytes.insert(bytes.end(), piece.begin(), piece.end());
  remove(share, place, Drop::kNone);

  if (is_ipv6(bytes)) {
    if (congested) bytes[1] |= kCongested << 4;
    store(&bytes[ip6::kPayloadLength], Be16::of(bytes.size() - ip6::kSize));
    store(&bytes[header - ip6::kFragmentSize + ip6::kFragmentField], Be16{});
  } else {
    if (congested) bytes[1] |= kCongested;
    store(&bytes[ip::kLength], Be16::of(bytes.size()));
    store(&bytes[ip::kFragment], Be16{});
    set_checksum(std::span(bytes).first(header), ip::kChecksum);
  }
  return whole;
}

void Reassembler::empty_out(Share& share, Partial& partial, Drop reason) {
  drops_.count(reason, std::exchange(partial.pieces, {}).size());
  partial.header = Datagram();
  share.bytes -= partial.bytes;
  bytes_ -= std::exchange(partial.bytes, 0);
}

void Reassembler::remove(Share& share, Place place, Drop reason) {
  empty_out(share, *place, reason);
  index_.erase(place->key);
  share.partials.erase(place);
}

void Reassembler::make_room() {
  while (bytes_ > limits_.bytes || index_.size() > limits_.datagrams) {
    auto load = [&](const Share& share) {
      return bytes_ > limits_.bytes ? share.bytes : share.partials.size();
    };
    Share& fullest = *std::ranges::max_element(shares_, {}, load);
    remove(fullest, fullest.partials.begin(), Drop::kFragmentsFull);
  }
}

void Reassembler::expire(Clock now) {
  if (now < next_due_) return;
  next_due_ = ~Clock{0};
  for (Share& share : shares_) {
    while (!share.partials.empty() && share.partials.front().due <= now)
      remove(share, share.partials.begin(), Drop::kFragmentTimeout);
    if (!share.partials.empty()) next_due_ = std::min(next_due_, share.partials.front().due);
  }
}

}  // namespace flowkeel::edge
