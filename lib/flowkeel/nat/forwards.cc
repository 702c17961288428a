#include <flowkeel/nat/forwards.hh>

#include <iterator>
#include <sstream>

namespace flowkeel::nat {
namespace {

// Takes "ADDRESS", "PORTS" or "ADDRESS:PORTS", in which an IPv6 address has brackets. Leaves alone what is absent.
template <class Address>
bool read_ends(std::string_view word, Address& address, PortRange& ports) {
  size_t colon = word.rfind(':');
  std::optional<Address> host = parse_address<Address>(word);
  std::optional<PortRange> range = parse_ports(word);
  if (!host && !range) {
    std::string_view before = word.substr(0, colon);
    bool brackets = before.starts_with('[') && before.ends_with(']');
    if (colon == word.npos || brackets != std::is_same_v<Address, Ipv6>) return false;
    host = parse_address<Address>(brackets ? before.substr(1, before.size() - 2) : before);
    range = parse_ports(word.substr(colon + 1));
    if (!host || !range) return false;
  }
  address = host.value_or(address);
  ports = range.value_or(ports);
  return !range || range->low != 0;
}

}  // namespace

template <class Key>
bool Forwards<Key>::read(std::string_view text, const Pool<Address>& pool, Forward& forward) {
  std::istringstream stream{std::string(text)};
  std::vector<std::string> words(std::istream_iterator<std::string>{stream}, {});
  if (words.size() < 2 || words.size() > 3) return false;
  std::ranges::transform(words[0], words[0].begin(), [](unsigned char c) { return std::tolower(c); });
  bool ping = words[0] == "icmp";
  if (!ping && words[0] != "tcp" && words[0] != "udp") return false;
  forward.protocol = ping ? Key::kIcmp : words[0] == "tcp" ? ip::kTcp : ip::kUdp;

  auto& [_, outside, inside] = forward;
  outside.address = pool.at(0);
  if (words.size() == 3 && !read_ends(words[1], outside.address, outside.ports)) return false;
  inside.ports = outside.ports;
  if (!read_ends(words.back(), inside.address, inside.ports)) return false;
  return ping == (outside.ports.low == 0) && ping == (inside.ports.low == 0);
}

template <class Key>
std::string Forwards<Key>::add(std::string_view text, const Pool<Address>& pool, const Sharding& sharding) {
  if (pool.empty()) return "the NAT has no ADDRESS of this IP version";
  if (inward_.size() == kMostForwards) return "at most " + std::to_string(kMostForwards) + " are allowed";
  Forward forward;
  if (!read(text, pool, forward)) {
    return "expected 'tcp|udp [ADDRESS:]PORTS ADDRESS[:PORTS]' or 'icmp [ADDRESS] ADDRESS'";
  }
  const auto& [protocol, outside, inside] = forward;
  if (!outside.address.routable() || !inside.address.routable()) return "it needs two routable addresses";
  if (pool.contains(inside.address)) return to_string(inside.address) + " is a public address";
  if (inside.ports.size() != 1 && inside.ports.size() != outside.ports.size()) {
    return "the inside needs one port, or as many as the outside";
  }
  if (find(protocol, outside) != nullptr) return "it overlaps an earlier forward";
  for (unsigned port = outside.ports.low; port <= outside.ports.high && sharding.count() > 1; port++) {
    if (sharding.interchangeable(Be16::of(port), forward.inside_port(port))) continue;
    return "with several shards, ports " + std::to_string(port) + " and " +
           std::to_string(forward.inside_port(port).value()) + " must both be among the node's SERVICE_PORTS";
  }
  inward_.emplace(std::tuple(protocol, outside.address.value(), outside.ports.high), forward);
  outward_.emplace(std::pair(protocol, inside.address.value()), forward);
  return {};
}

template <class Key>
auto Forwards<Key>::find(uint8_t protocol, const Ends& outside) const -> const Forward* {
  auto found = inward_.lower_bound({protocol, outside.address.value(), outside.ports.low});
  if (found == inward_.end()) return nullptr;
  const Forward& next = found->second;
  bool overlaps = next.protocol == protocol && next.outside.address == outside.address &&
                  next.outside.ports.low <= outside.ports.high;
  return overlaps ? &next : nullptr;
}

template <class Key>
auto Forwards<Key>::inside_of(uint8_t protocol, const End& outside) const -> std::optional<End> {
  uint16_t port = outside.port.value();
  const Forward* forward = find(protocol, {outside.address, {port, port}});
  if (forward == nullptr) return std::nullopt;
  return End{forward->inside.address, forward->inside_port(port)};
}

template <class Key>
auto Forwards<Key>::outside_of(uint8_t protocol, const End& inside) const -> std::optional<End> {
  uint16_t port = inside.port.value();
  for (auto [each, end] = outward_.equal_range({protocol, inside.address.value()}); each != end; ++each) {
    const Forward& forward = each->second;
    if (!forward.inside.ports.contains(port)) continue;
    return End{forward.outside.address,
               Be16::of(forward.outside.ports.low + port - forward.inside.ports.low)};
  }
  return std::nullopt;
}

template class Forwards<FlowKey>;
template class Forwards<FlowKey6>;

}  // namespace flowkeel::nat
