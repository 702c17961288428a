// The part of Gateway that decides what enters the chain.
#include <flowkeel/edge/gateway.hh>
#include <flowkeel/edge/versions.hh>

namespace flowkeel::edge {

Bytes Gateway::dropped(Drop reason) {
  drops.count(reason);
  return {};
}

template <class Address>
inline bool Gateway::may_end_here(Bytes packet) const {
  return (!passes_own || Version<Address>::icmp_offset(packet) != 0) &&
         subnets<Address>().is_own(load<Address>(&packet[Version<Address>::kDestination]));
}

// False if it is not one.
template <class Address>
bool Gateway::answer_ping(Bytes packet) {
  size_t at = Version<Address>::icmp_offset(packet);
  if (at == 0 || is_fragment(packet) || packet.size() < at + icmp::kSize) return false;
  if (packet[at] != Version<Address>::kEcho) return false;
  if (!host_.active()) return true;
  Datagram reply = echo_reply(packet);
  // A request that could be cut may have come over a narrow link.
  constexpr size_t kFitsAnyLink = 576;
  if (reply.size() > (may_fragment(packet) ? kFitsAnyLink : settings_.mtu))
    allow_fragmenting(reply, next_identification_++);
  send(reply);
  return true;
}

template <class Address>
void Gateway::refuse(Bytes packet, uint8_t type, uint8_t code, uint16_t mtu) {
  if (errors_allowed_ == 0 || !host_.active()) return;
  auto sender = load<Address>(&packet[Version<Address>::kSource]);
  Datagram error = icmp_error(packet, subnets<Address>().own_address_for(sender), type, code, mtu);
  if (error.empty()) return;
  errors_allowed_--;
  send(error);
}

// A packet that did not come `in_one_piece` will be cut up again, so its size is no obstacle.
template <class Address>
[[gnu::always_inline]] inline bool Gateway::may_go_on(Bytes packet, bool in_one_piece) {
  using Ip = Version<Address>;
  if (packet[Ip::kHops] <= 1) [[unlikely]] {
    drops.count(Drop::kTtlExpired);
    refuse<Address>(packet, Ip::kTimeExceeded, 0, 0);
    return false;
  }
  uint16_t mtu = std::max(onward_mtu, Ip::kLeastMtu);
  if (packet.size() > mtu && in_one_piece && !Ip::routers_may_cut(packet)) [[unlikely]] {
    drops.count(Drop::kTooBig);
    refuse<Address>(packet, Ip::kTooBig, Ip::kTooBigCode, mtu);
    return false;
  }
  return true;
}

template <class Address>
[[gnu::always_inline]] inline Bytes Gateway::forward(std::span<uint8_t> packet, bool in_one_piece) {
  if (may_end_here<Address>(packet)) [[unlikely]] {
    if (answer_ping<Address>(packet)) return {};
    if (!passes_own) return dropped(Drop::kUnsupported);
  }
  if (!may_go_on<Address>(packet, in_one_piece)) [[unlikely]]
    return {};
  Version<Address>::spend_hop(packet.data());
  return packet;
}

// For a packet that was to leave. Each turn costs it a hop, so no loop can last.
void Gateway::enter_again(Bytes packet) {
  Datagram copy(packet.begin(), packet.begin() + ip_length(packet.data()));
  bool in_one_piece = !may_fragment(copy);
  Bytes entering = is_ipv6(copy) ? forward<Ipv6>(copy, in_one_piece) : forward<Ipv4>(copy, in_one_piece);
  if (!entering.empty()) host_.turn_back(entering);
}

// Each fragment is checked as it comes, so that an error quotes what its sender sent.
template <class Address>
Bytes Gateway::reassemble(Bytes fragment) {
  if (!may_end_here<Address>(fragment) && !may_go_on<Address>(fragment, true)) return {};
  std::optional<Reassembler::Whole> whole = reassembler_.add(fragment, host_.now());
  if (!whole) return {};
  reassembled_ = std::move(whole->bytes);
  return forward<Address>(reassembled_, false);
}

template <class Address>
inline Bytes Gateway::admit(std::span<uint8_t> packet) {
  auto source = load<Address>(&packet[Version<Address>::kSource]);
  auto destination = load<Address>(&packet[Version<Address>::kDestination]);
  if (!source.routable() || !destination.routable()) [[unlikely]] {
    // Link-local addresses are good for a ping, but never leave their link (RFC 4291, 2.5.6).
    if constexpr (std::is_same_v<Address, Ipv6>) {
      bool from_host = source.routable() || source.link_local();
      if (from_host && settings_.ipv6.is_own(destination) && answer_ping<Ipv6>(packet)) return {};
    }
    return dropped(Drop::kMartian);
  }
  if (cache<Address>().crowded()) [[unlikely]]
    resolve_sender(source);
  if (settings_.reassembles && is_fragment(packet)) [[unlikely]]
    return reassemble<Address>(packet);
  return forward<Address>(packet, true);
}

Bytes Gateway::receive(std::span<uint8_t> frame) {
  if (frame.size() < header_size()) return dropped(Drop::kTruncated);
  if (settings_.vlan != 0 && (load<Be16>(&frame[ether::kType]) != ether::kVlan ||
                              (load<Be16>(&frame[ether::kSize]).value() & 0xfff) != settings_.vlan)) {
    return {};
  }
  auto type = load<Be16>(&frame[header_size() - 2]);
  bool to_us = std::memcmp(frame.data(), settings_.ether.data(), sizeof(Mac)) == 0;
  std::span<uint8_t> packet = frame.subspan(header_size());
  if (type == ether::kIpv4 && to_us && !settings_.ipv4.addresses.empty()) [[likely]] {
    Drop drop = Version<Ipv4>::check(packet);
    return drop == Drop::kNone ? admit<Ipv4>(packet) : dropped(drop);
  }
  if (type == ether::kIpv6 && !settings_.ipv6.addresses.empty()) {
    bool multicast = frame[0] == 0x33 && frame[1] == 0x33;
    if (!to_us && !multicast) return {};
    if (Drop drop = Version<Ipv6>::check(packet); drop != Drop::kNone) return dropped(drop);
    if (receive_discovery(packet, load<Mac>(&frame[ether::kSource])) || multicast) return {};
    return admit<Ipv6>(packet);
  }
  if (type != ether::kArp) return to_us ? dropped(Drop::kUnsupported) : Bytes();
  receive_arp(packet, to_us || load<Mac>(frame.data()) == kBroadcastMac);
  return {};
}

}  // namespace flowkeel::edge
