// The part of Gateway that routes what leaves the chain.
#include <flowkeel/edge/gateway.hh>
#include <flowkeel/edge/versions.hh>

namespace flowkeel::edge {
namespace {

// Whether an IPv6 packet is a whole datagram with a Fragment header, as a reassembled one is.
bool is_atomic_fragment(Bytes packet) {
  return packet[ip6::kNextHeader] != ip::kTcp && may_fragment(packet) && !is_fragment(packet);
}

}  // namespace

template <class Address>
bool Gateway::turned_back(Bytes packet) {
  auto destination = load<Address>(&packet[Version<Address>::kDestination]);
  const Subnets<Address>& own = subnets<Address>();
  if (!own.is_hairpin(destination) && !(turns_own && own.is_own(destination))) return false;
  enter_again(packet);
  return true;
}

// For a packet whose next hop is not in the cache.
template <class Address>
[[gnu::noinline]] void Gateway::send_later(Bytes packet) {
  std::optional<Address> hop =
      subnets<Address>().next_hop(load<Address>(&packet[Version<Address>::kDestination]));
  if (!hop || subnets<Address>().is_own(*hop)) {
    if (!turned_back<Address>(packet)) drops.count(Drop::kNoRoute);
    return;
  }
  auto queued = cache<Address>().wait_for(*hop, packet, host_.now());
  if (queued.ask) ask(*hop);
  if (!queued.kept) drops.count(Drop::kNoNeighbour);
}

// For a packet that fits the link.
template <class Address>
[[gnu::always_inline]] inline bool Gateway::route(Bytes packet, uint8_t* header) {
  std::optional<Address> hop =
      subnets<Address>().next_hop(load<Address>(&packet[Version<Address>::kDestination]));
  if (const Mac* mac = hop ? cache<Address>().find(*hop) : nullptr) [[likely]] {
    write_header(header, *mac, settings_.physical, Version<Address>::kEtherType);
    return true;
  }
  send_later<Address>(packet);
  return false;
}

template <class Address>
void Gateway::send_long(Bytes packet) {
  if (turned_back<Address>(packet)) return;
  packet = packet.first(ip_length(packet.data()));
  // The sender of an IPv6 datagram may have chosen its fragments for a narrow link further on, where nobody would
  // cut ours. Every link takes the least MTU.
  bool cuts = is_ipv6(packet) ? is_atomic_fragment(packet) : may_fragment(packet);
  size_t mtu = cuts && is_ipv6(packet) ? ip6::kLeastMtu : settings_.mtu;
  if (packet.size() <= mtu) return send(packet);  // only a trailer was too much
  if (!cuts) return drops.count(Drop::kTooBig);
  std::vector<Datagram> pieces = fragments(packet, mtu);
  if (pieces.empty()) drops.count(Drop::kMalformed);
  for (const Datagram& piece : pieces) send(piece);
}

bool Gateway::prepare(Bytes packet, uint8_t* header) {
  if (Drop drop = check_ip_lengths(packet); drop != Drop::kNone) [[unlikely]] {
    drops.count(drop);
    return false;
  }
  if (!is_ipv6(packet)) [[likely]] {
    if (packet.size() <= settings_.mtu) [[likely]]
      return route<Ipv4>(packet, header);
    send_long<Ipv4>(packet);
  } else if (auto to = load<Ipv6>(&packet[ip6::kDestination]); !to.routable() && !to.link_local()) {
    drops.count(Drop::kMartian);
  } else {
    bool reassembled = packet.size() > ip6::kLeastMtu && is_atomic_fragment(packet);
    if (packet.size() <= settings_.mtu && !reassembled) return route<Ipv6>(packet, header);
    send_long<Ipv6>(packet);
  }
  return false;
}

void Gateway::send(Bytes packet) {
  if (packet.empty()) return;
  Datagram frame(std::max(header_size() + packet.size(), kShortestFrame));
  if (!prepare(packet, frame.data())) return;
  std::ranges::copy(packet, &frame[header_size()]);
  host_.send_frame(frame);
}

}  // namespace flowkeel::edge
