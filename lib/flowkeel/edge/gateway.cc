#include <flowkeel/edge/gateway.hh>
#include <flowkeel/net/hash.hh>

namespace flowkeel::edge {
namespace {

constexpr Gateway::Clock kSlowestAnnouncement = 500;
// MAX_NEIGHBOR_ADVERTISEMENT (RFC 4861, 7.2.6).
constexpr unsigned kFullAnnouncements = 3;
// ICMP errors: 1,000 a second, in bursts of 50 (RFC 1812, 4.3.2.8; RFC 4443, 2.4).
constexpr unsigned kErrorsPerTick = Gateway::kTick, kErrorBurst = 50;

// RFC 4291, appendix A.
Prefix6 link_local_for(const Mac& mac) {
  const uint8_t identifier[] = {
      static_cast<uint8_t>(mac[0] ^ 2), mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]};
  return {{{kLinkLocal.address.raw[0], load<uint64_t>(identifier)}}, kLinkLocal.length};
}

}  // namespace

Gateway::Gateway(Settings settings, Host& host)
    : settings_(std::move(settings)),
      host_(host),
      next_identification_(random_seed()),
      errors_allowed_(kErrorBurst) {
  if (std::vector<Prefix6>& own = settings_.ipv6.addresses; !own.empty()) {
    // The first address is the one that distant hosts are answered from.
    std::ranges::stable_partition(own, [](const Prefix6& one) { return one.address.routable(); });
    if (Prefix6 local = link_local_for(settings_.ether); !settings_.ipv6.is_own(local.address))
      own.push_back(local);
  }
  settings_.ipv4.complete_routes();
  settings_.ipv6.complete_routes();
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

void Gateway::send_as_virtual(const Mac& to, Be16 type, Bytes body) {
  Datagram frame(std::max(header_size() + body.size(), kShortestFrame));
  write_header(frame.data(), to, settings_.ether, type);
  std::ranges::copy(body, &frame[header_size()]);
  host_.send_frame(frame);
}

// Dormant nodes listen too, so that they know some neighbours by the time they are promoted.
template <class Address>
void Gateway::learn(const Address& address, const Mac& mac, bool asked_us) {
  if (mac == settings_.ether || subnets<Address>().is_own(address)) return;
  // An address that is no next hop would only take the place of one that is.
  bool add = asked_us && subnets<Address>().next_hop(address) == address;
  for (const Datagram& packet : cache<Address>().learn(address, mac, add, host_.now())) send(packet);
}
template void Gateway::learn(const Ipv4&, const Mac&, bool);
template void Gateway::learn(const Ipv6&, const Mac&, bool);

// A scan from afar can take every place in which replies wait for a neighbour, but it cannot send from this link.
template <class Address>
[[gnu::noinline]] void Gateway::resolve_sender(const Address& address) {
  std::optional<Address> hop = subnets<Address>().next_hop(address);
  if (hop && !subnets<Address>().is_own(*hop) && cache<Address>().expect(*hop, host_.now())) ask(*hop);
}
template void Gateway::resolve_sender(const Ipv4&);
template void Gateway::resolve_sender(const Ipv6&);

template <class Address>
void Gateway::age() {
  auto due = cache<Address>().age(host_.now());
  drops.count(Drop::kNoNeighbour, due.given_up);
  for (const Address& address : due.ask) ask(address);
}

// Switches learn where the virtual MAC is only from these frames. Repeating them mends any theft by a deposed node.
void Gateway::announce() {
  for (const Prefix& own : settings_.ipv4.addresses) announce(own.address);
  if (announcements_ < kFullAnnouncements) {
    report_groups();
    for (const Prefix6& own : settings_.ipv6.addresses) announce(own.address);
  } else if (settings_.ipv4.addresses.empty() && !settings_.ipv6.addresses.empty()) {
    announce(settings_.ipv6.addresses.back().address);
  }
  Clock gap = kTick << announcements_;
  if (gap < kSlowestAnnouncement) announcements_++;
  announce_at_ = host_.now() + std::min(gap, kSlowestAnnouncement);
}

void Gateway::take_over() {
  announcements_ = 0;
  announce();
}

void Gateway::tick() {
  errors_allowed_ = std::min(errors_allowed_ + kErrorsPerTick, kErrorBurst);
  age<Ipv4>();
  age<Ipv6>();
  reassembler_.expire(host_.now());
  if (host_.now() >= announce_at_ && host_.active()) announce();
  if (report_due_ && host_.active()) report_groups();
}

}  // namespace flowkeel::edge
