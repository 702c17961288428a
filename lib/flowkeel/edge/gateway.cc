#include <flowkeel/edge/gateway.hh>

#include <algorithm>

namespace flowkeel::edge {
namespace {

constexpr size_t kShortestFrame = 60;
constexpr size_t kArpSize = 28;
constexpr uint16_t kArpRequest = 1, kArpReply = 2;
// Ethernet and IPv4, with their address lengths.
constexpr std::array<uint8_t, 6> kArpKinds = {0, 1, 8, 0, 6, 4};

constexpr Gateway::Clock kSlowestAnnouncement = 500;
// ICMP errors: 1,000 a second, in bursts of 50 (RFC 1812, 4.3.2.8).
constexpr unsigned kErrorsPerTick = Gateway::kTick, kErrorBurst = 50;

}  // namespace

Gateway::Gateway(Settings settings, Host& host)
    : settings_(std::move(settings)), host_(host), errors_allowed_(kErrorBurst) {
  for (const Prefix& address : settings_.addresses) settings_.routes.push_back({address, {}});
  std::ranges::stable_sort(settings_.routes, std::greater(),
                           [](const Route& route) { return route.prefix.length; });
}

bool Gateway::is_own(Ipv4 address) const {
  return std::ranges::find(settings_.addresses, address, &Prefix::address) != settings_.addresses.end();
}

Ipv4 Gateway::own_address_for(Ipv4 other) const {
  for (const Prefix& own : settings_.addresses) {
    if (own.contains(other)) return own.address;
  }
  return settings_.addresses.front().address;
}

std::optional<Ipv4> Gateway::next_hop(Ipv4 destination) const {
  for (const Route& route : settings_.routes) {
    if (route.prefix.contains(destination)) return route.next_hop == Ipv4{} ? destination : route.next_hop;
  }
  return std::nullopt;
}

size_t Gateway::receive(std::span<uint8_t> frame) {
  if (frame.size() < header_size()) {
    drops.count(Drop::kTruncated);
    return 0;
  }
  if (settings_.vlan != 0 && (load<Be16>(&frame[ether::kType]) != ether::kVlan ||
                              (load<Be16>(&frame[ether::kSize]).value() & 0xfff) != settings_.vlan)) {
    return 0;
  }
  auto type = load<Be16>(&frame[header_size() - 2]);
  bool to_us = std::memcmp(frame.data(), settings_.ether.data(), sizeof(Mac)) == 0;
  std::span<uint8_t> packet = frame.subspan(header_size());
  if (type != ether::kIpv4 || !to_us) [[unlikely]] {
    if (type == ether::kArp) {
      receive_arp(packet, to_us || load<Mac>(frame.data()) == kBroadcastMac);
    } else if (to_us) {
      drops.count(Drop::kUnsupported);
    }
    return 0;
  }

  bool answered = false;
  Drop drop = check(packet, answered);
  if (drop != Drop::kNone) [[unlikely]]
    drops.count(drop);
  if (drop != Drop::kNone || answered) [[unlikely]]
    return 0;
  uint8_t* ttl = &packet[ip::kTtl];
  auto before = load<uint16_t>(ttl);
  --*ttl;
  adjust_checksum(&packet[ip::kChecksum], difference(before, before - 1));
  return packet.size();
}

// Cuts `packet` to its IP length.
inline Drop Gateway::check(std::span<uint8_t>& packet, bool& answered) {
  if (Drop drop = ip::check_lengths(packet); drop != Drop::kNone) return drop;
  const uint8_t* header = packet.data();
  size_t offset = ip::header_size(header);
  if (checksum({header, offset}) != 0) return Drop::kBadChecksum;
  packet = packet.first(ip::length(header));
  auto destination = load<Ipv4>(header + ip::kDestination);
  if (!load<Ipv4>(header + ip::kSource).routable() || !destination.routable()) return Drop::kMartian;

  if ((header[ip::kProtocol] == ip::kIcmp || !passes_own) && is_own(destination)) {
    answered = header[ip::kProtocol] == ip::kIcmp && !ip::is_fragment(header) &&
               packet.size() >= offset + icmp::kSize && packet[offset] == icmp::kEcho;
    if (answered && host_.active()) send(echo_reply(packet));
    if (answered || !passes_own) return answered ? Drop::kNone : Drop::kUnsupported;
  }
  if (header[ip::kTtl] <= 1) {
    refuse(packet, icmp::kTimeExceeded, 0, 0);
    return Drop::kTtlExpired;
  }
  if (packet.size() > onward_mtu && (ip::fragment_field(header) & ip::kDontFragment) != 0) {
    refuse(packet, icmp::kUnreachable, icmp::kFragmentationNeeded, onward_mtu);
    return Drop::kTooBig;
  }
  return Drop::kNone;
}

void Gateway::refuse(Bytes packet, uint8_t type, uint8_t code, uint16_t mtu) {
  if (errors_allowed_ == 0 || !host_.active()) return;
  Datagram error = icmp_error(packet, own_address_for(load<Ipv4>(&packet[ip::kSource])), type, code, mtu);
  if (error.empty()) return;
  errors_allowed_--;
  send(error);
}

void Gateway::write_header(uint8_t* header, const Mac& to, const Mac& from, Be16 type) const {
  Writer out(header);
  out.put_bytes(to);
  out.put_bytes(from);
  if (settings_.vlan != 0) {
    out.put(ether::kVlan);
    out.put(Be16::of(settings_.vlan));
  }
  out.put(type);
}

bool Gateway::prepare(Bytes packet, uint8_t* header) {
  auto dropped = [&](Drop reason) {
    drops.count(reason);
    return false;
  };
  if (Drop drop = ip::check_lengths(packet); drop != Drop::kNone) [[unlikely]]
    return dropped(drop);
  if (packet.size() > settings_.mtu) [[unlikely]] {
    packet = packet.first(ip::length(packet.data()));
    if (packet.size() <= settings_.mtu) {
      send(packet);  // only a trailer was too much
      return false;
    }
    if ((ip::fragment_field(packet.data()) & ip::kDontFragment) != 0) return dropped(Drop::kTooBig);
    std::vector<Datagram> pieces = fragments(packet, settings_.mtu);
    for (const Datagram& piece : pieces) send(piece);
    return pieces.empty() && dropped(Drop::kMalformed);
  }
  std::optional<Ipv4> hop = next_hop(load<Ipv4>(&packet[ip::kDestination]));
  if (!hop) [[unlikely]]
    return dropped(Drop::kNoRoute);
  if (const Mac* mac = neighbours_.find(*hop)) [[likely]] {
    write_header(header, *mac, settings_.physical, ether::kIpv4);
    return true;
  }
  if (is_own(*hop)) return dropped(Drop::kNoRoute);
  Neighbours::Queued queued = neighbours_.wait_for(*hop, packet, host_.now());
  if (queued.ask) ask(*hop);
  return !queued.kept && dropped(Drop::kNoNeighbour);
}

void Gateway::send(Bytes packet) {
  if (packet.empty()) return;
  Datagram frame(std::max(header_size() + packet.size(), kShortestFrame));
  if (!prepare(packet, frame.data())) return;
  std::ranges::copy(packet, &frame[header_size()]);
  host_.send_frame(frame);
}

void Gateway::receive_arp(Bytes message, bool to_us) {
  if (message.size() < kArpSize) return drops.count(Drop::kTruncated);
  Reader in(message);
  if (in.get<std::array<uint8_t, 6>>() != kArpKinds) return drops.count(Drop::kUnsupported);
  uint16_t operation = in.get<Be16>().value();
  auto sender_mac = in.get<Mac>();
  auto sender = in.get<Ipv4>();
  in.get<Mac>();
  bool for_us = is_own(in.get<Ipv4>()) && to_us;
  if ((sender_mac[0] & 1) != 0) return drops.count(Drop::kMalformed);
  if (sender_mac == settings_.ether || is_own(sender)) return;

  // Dormant nodes listen too, so that they know some neighbours by the time they are promoted.
  if (sender.routable()) {
    // An address that is no next hop would only take the place of one that is.
    bool add = for_us && next_hop(sender) == sender;
    for (const Datagram& packet : neighbours_.learn(sender, sender_mac, add, host_.now())) send(packet);
  }
  if (for_us && operation == kArpRequest && host_.active()) {
    send_arp(kArpReply, load<Ipv4>(&message[kArpSize - sizeof(Ipv4)]), sender_mac, sender);
  }
}

void Gateway::send_arp(uint16_t operation, Ipv4 own, const Mac& to, Ipv4 target) {
  uint8_t frame[kShortestFrame] = {};
  write_header(frame, to, settings_.ether, ether::kArp);
  Writer out(frame + header_size());
  out.put(kArpKinds);
  out.put(Be16::of(operation));
  out.put(settings_.ether);
  out.put(own);
  out.put(operation == kArpReply ? to : Mac{});
  out.put(target);
  host_.send_frame(frame);
}

void Gateway::ask(Ipv4 address) {
  if (host_.active()) send_arp(kArpRequest, own_address_for(address), kBroadcastMac, address);
}

// Switches learn where the virtual MAC is only from ARP. Repeating it mends any theft by a deposed node.
void Gateway::announce() {
  for (const Prefix& own : settings_.addresses)
    send_arp(kArpRequest, own.address, kBroadcastMac, own.address);
  announce_at_ = host_.now() + announce_gap_;
  announce_gap_ = std::min(2 * announce_gap_, kSlowestAnnouncement);
}

void Gateway::take_over() {
  announce_gap_ = kTick;
  announce();
}

void Gateway::tick() {
  errors_allowed_ = std::min(errors_allowed_ + kErrorsPerTick, kErrorBurst);
  Neighbours::Due due = neighbours_.age(host_.now());
  drops.count(Drop::kNoNeighbour, due.given_up);
  for (Ipv4 address : due.ask) ask(address);
  if (host_.now() >= announce_at_ && host_.active()) announce();
}

}  // namespace flowkeel::edge
