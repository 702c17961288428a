// The part of Gateway that speaks Neighbor Discovery (RFC 4861). Switches that snoop on MLD (RFC 2710, RFC 3810) pass
// a solicitation only to ports that have joined its group, so it joins them.
#include <flowkeel/edge/gateway.hh>
#include <flowkeel/edge/versions.hh>

namespace flowkeel::edge {
namespace {

constexpr uint8_t kListenerQuery = 130, kOldListenerReport = 131, kRouterSolicitation = 133,
                  kSolicitation = 135, kAdvertisement = 136, kRedirect = 137, kListenerReport = 143;
// Within a solicitation, an advertisement or a query.
constexpr size_t kFlagsAt = 4, kTargetAt = 8, kOptionsAt = 24;
constexpr uint8_t kRouterFlag = 0x80, kSolicitedFlag = 0x40, kOverrideFlag = 0x20;
constexpr uint8_t kSourceMacOption = 1, kTargetMacOption = 2;
// No router has passed a message that still has all its hops.
constexpr uint8_t kAllHops = 255;
// The Older Version Querier Present Timeout (RFC 3810, 9.12).
constexpr Gateway::Clock kOldQuerierTimeout = 260'000;

constexpr Ipv6 link_group(uint64_t number) { return Ipv6::of(Ipv6::Number{0xff02} << 112 | number); }
constexpr Ipv6 kAllNodes = link_group(1), kAllListenerRouters = link_group(0x16);

Ipv6 solicited_group(const Ipv6& address) { return link_group(0x1ff000000 | (address.value() & 0xffffff)); }

// RFC 2464, 7.
Mac mac_of_group(const Ipv6& group) {
  Mac mac{0x33, 0x33};
  store_be32(&mac[2], group.value());
  return mac;
}

// The checks that RFC 4861, 7.1 makes of both kinds of message. Finds the link-layer address in an `option`.
bool read_discovery(Bytes packet, Bytes message, uint8_t option, std::optional<Mac>& mac) {
  if (message.size() < kOptionsAt || packet[ip6::kHopLimit] != kAllHops || message[1] != 0) return false;
  if (load<Ipv6>(&message[kTargetAt]).multicast()) return false;
  for (Bytes options = message.subspan(kOptionsAt); !options.empty();) {
    size_t size = options.size() < 8 ? 0 : options[1] * size_t{8};
    if (size == 0 || size > options.size()) return false;
    if (options[0] == option && size == 8) mac = load<Mac>(&options[2]);
    options = options.subspan(size);
  }
  return !mac || ((*mac)[0] & 1) == 0;
}

Datagram listener_report(const Ipv6& source, const Ipv6& group, bool old_version) {
  // The new version has one record, which excludes no source.
  static constexpr uint8_t kOld[8] = {kOldListenerReport};
  static constexpr uint8_t kNew[12] = {kListenerReport, 0, 0, 0, 0, 0, 0, 1, 2};
  static constexpr uint8_t kRouterAlert[] = {ip6::kIcmp, 0, 5, 2, 0, 0, 1, 0};
  uint8_t body[sizeof group];
  store(body, group);
  Datagram report = old_version ? icmp_datagram(source, group, kOld, body)
                                : icmp_datagram(source, kAllListenerRouters, kNew, body);
  report.insert(report.begin() + ip6::kSize, std::begin(kRouterAlert), std::end(kRouterAlert));
  store(&report[ip6::kPayloadLength], Be16::of(report.size() - ip6::kSize));
  report[ip6::kNextHeader] = ip6::kHopByHop;
  report[ip6::kHopLimit] = 1;
  return report;
}

}  // namespace

// True if the packet is of a kind that never leaves its link.
bool Gateway::receive_discovery(Bytes packet, const Mac& from) {
  size_t at = Version<Ipv6>::icmp_offset(packet);
  if (at == 0 || at == packet.size()) return false;
  Bytes message = packet.subspan(at);
  uint8_t type = message[0];
  if (type != kListenerQuery && (type < kRouterSolicitation || type > kRedirect)) return false;
  // RFC 6980: what has a Fragment header is not Neighbor Discovery.
  if (may_fragment(packet)) return false;

  if (ip6::transport_checksum(packet.data(), ip6::kIcmp, message) != 0) {
    drops.count(Drop::kBadChecksum);
  } else if (type == kSolicitation) {
    on_solicitation(packet, message, from);
  } else if (type == kAdvertisement) {
    on_advertisement(packet, message);
  } else if (type == kListenerQuery) {
    on_listener_query(packet, message);
  }
  return true;
}

void Gateway::on_solicitation(Bytes packet, Bytes message, const Mac& from) {
  std::optional<Mac> mac;
  if (!read_discovery(packet, message, kSourceMacOption, mac)) return drops.count(Drop::kMalformed);
  auto sender = load<Ipv6>(&packet[ip6::kSource]);
  auto target = load<Ipv6>(&message[kTargetAt]);
  // A host that means to take the address asks with none of its own (RFC 4862, 5.4).
  bool probe = sender == Ipv6{};
  bool sound = probe ? !mac && load<Ipv6>(&packet[ip6::kDestination]) == solicited_group(target)
                     : (sender.routable() || sender.link_local()) && (from[0] & 1) == 0;
  if (!sound) return drops.count(Drop::kMalformed);
  if (from == settings_.ether || settings_.ipv6.is_own(sender)) return;

  bool for_us = settings_.ipv6.is_own(target);
  if (mac) learn(sender, *mac, for_us);
  if (!for_us || !host_.active()) return;
  if (probe) return announce(target);
  send_discovery(kAdvertisement, kRouterFlag | kSolicitedFlag | kOverrideFlag, target, target, sender,
                 mac.value_or(from));
}

void Gateway::on_advertisement(Bytes packet, Bytes message) {
  std::optional<Mac> mac;
  if (!read_discovery(packet, message, kTargetMacOption, mac)) return drops.count(Drop::kMalformed);
  uint8_t flags = message[kFlagsAt];
  if ((flags & kSolicitedFlag) != 0 && load<Ipv6>(&packet[ip6::kDestination]).multicast())
    return drops.count(Drop::kMalformed);
  if (!mac) return;
  auto target = load<Ipv6>(&message[kTargetAt]);
  // Without the flag, as from a proxy, it may confirm an address but not replace one (RFC 4861, 7.2.5).
  if ((flags & kOverrideFlag) == 0 && neighbours6_.knows(target) && *neighbours6_.find(target) != *mac)
    return;
  learn(target, *mac, false);
}

// The answer waits for the next tick, so that a flood of queries is not amplified.
void Gateway::on_listener_query(Bytes packet, Bytes message) {
  if (message.size() < kOptionsAt || packet[ip6::kHopLimit] != 1) return;
  if (!load<Ipv6>(&packet[ip6::kSource]).link_local()) return;
  if (message.size() == kOptionsAt) old_querier_until_ = host_.now() + kOldQuerierTimeout;
  auto group = load<Ipv6>(&message[kTargetAt]);
  auto is_ours = [&](const Prefix6& own) { return solicited_group(own.address) == group; };
  if (group == Ipv6{} || std::ranges::any_of(settings_.ipv6.addresses, is_ours)) report_due_ = true;
}

void Gateway::report_groups() {
  report_due_ = false;
  std::vector<Ipv6> reported;
  for (const Prefix6& own : settings_.ipv6.addresses) {
    Ipv6 group = solicited_group(own.address);
    if (std::ranges::find(reported, group) != reported.end()) continue;
    reported.push_back(group);
    Datagram report =
        listener_report(settings_.ipv6.addresses.back().address, group, host_.now() < old_querier_until_);
    send_as_virtual(mac_of_group(load<Ipv6>(&report[ip6::kDestination])), ether::kIpv6, report);
  }
}

void Gateway::send_discovery(uint8_t type, uint8_t flags, const Ipv6& target, const Ipv6& source,
                             const Ipv6& destination, const Mac& to) {
  uint8_t message[kOptionsAt] = {type, 0, 0, 0, flags};
  store(message + kTargetAt, target);
  uint8_t option[8] = {type == kSolicitation ? kSourceMacOption : kTargetMacOption, 1};
  store(option + 2, settings_.ether);
  Datagram packet = icmp_datagram(source, destination, message, option);
  packet[ip6::kHopLimit] = kAllHops;
  send_as_virtual(to, ether::kIpv6, packet);
}

void Gateway::ask(const Ipv6& address) {
  if (!host_.active()) return;
  Ipv6 group = solicited_group(address);
  send_discovery(kSolicitation, 0, address, settings_.ipv6.own_address_for(address), group,
                 mac_of_group(group));
}

void Gateway::announce(const Ipv6& own) {
  send_discovery(kAdvertisement, kRouterFlag | kOverrideFlag, own, own, kAllNodes, mac_of_group(kAllNodes));
}

}  // namespace flowkeel::edge
