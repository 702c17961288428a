// The part of Gateway that speaks ARP (RFC 826).
#include <flowkeel/edge/gateway.hh>

namespace flowkeel::edge {
namespace {

constexpr size_t kArpSize = 28;
constexpr uint16_t kArpRequest = 1, kArpReply = 2;
// Ethernet and IPv4, with their address lengths.
constexpr std::array<uint8_t, 6> kArpKinds = {0, 1, 8, 0, 6, 4};

}  // namespace

void Gateway::receive_arp(Bytes message, bool to_us) {
  if (message.size() < kArpSize) return drops.count(Drop::kTruncated);
  Reader in(message);
  if (in.get<std::array<uint8_t, 6>>() != kArpKinds) return drops.count(Drop::kUnsupported);
  uint16_t operation = in.get<Be16>().value();
  auto sender_mac = in.get<Mac>();
  auto sender = in.get<Ipv4>();
  in.get<Mac>();
  auto target = in.get<Ipv4>();
  bool for_us = to_us && settings_.ipv4.is_own(target);
  if ((sender_mac[0] & 1) != 0) return drops.count(Drop::kMalformed);
  if (sender_mac == settings_.ether || settings_.ipv4.is_own(sender)) return;

  if (sender.routable()) learn(sender, sender_mac, for_us);
  if (for_us && operation == kArpRequest && host_.active()) send_arp(kArpReply, target, sender_mac, sender);
}

void Gateway::send_arp(uint16_t operation, Ipv4 own, const Mac& to, Ipv4 target) {
  uint8_t message[kArpSize];
  Writer out(message);
  out.put(kArpKinds);
  out.put(Be16::of(operation));
  out.put(settings_.ether);
  out.put(own);
  out.put(operation == kArpReply ? to : Mac{});
  out.put(target);
  send_as_virtual(to, ether::kArp, message);
}

void Gateway::ask(Ipv4 address) {
  if (host_.active()) send_arp(kArpRequest, settings_.ipv4.own_address_for(address), kBroadcastMac, address);
}

void Gateway::announce(Ipv4 own) { send_arp(kArpRequest, own, kBroadcastMac, own); }

}  // namespace flowkeel::edge
