// The part of VirtualGateway that reads its arguments.
#include "elements/chain/virtualgateway.hh"
#include "elements/common/arguments.hh"

#include <click/confparse.hh>
#include <click/error.hh>

namespace flowkeel {
namespace {

// Reads the arguments of one IP version.
template <class Address>
struct SubnetReader {
  using Network = typename edge::Subnets<Address>::Network;
  static constexpr bool kIpv6 = std::is_same_v<Address, Ipv6>;

  edge::Subnets<Address>& subnets;
  Element* element;
  ErrorHandler* errh;

  // A name from AddressInfo, which may have one colon, stands for an IPv4 address.
  static bool is_mine(const String& text) { return (std::ranges::count(view(text), ':') > 1) == kIpv6; }

  static std::optional<Network> prefix(const String& text) {
    if constexpr (kIpv6) {
      return parse_prefix6(view(text));
    } else {
      return parse_prefix(view(text));
    }
  }

  std::optional<Address> address(const String& text) const {
    if constexpr (kIpv6) {
      return parse_ipv6(view(text));
    } else {
      IPAddress found;
      return IPAddressArg().parse(text, found, element) ? std::optional(to_ipv4(found)) : std::nullopt;
    }
  }

  static bool is_link_local(const Address& one) {
    if constexpr (kIpv6) return edge::kLinkLocal.contains(one);
    return false;
  }

  int read_address(const String& text) {
    std::optional<Network> own = prefix(text);
    if (!own || !(own->address.routable() || is_link_local(own->address)) || text.find_left('/') < 0) {
      return errh->error("ADDRESS: expected an address such as %s, not '%s'",
                         kIpv6 ? "fd00:1::fe/64" : "198.18.1.254/24", text.c_str());
    }
    subnets.addresses.push_back(*own);
    return 0;
  }

  int add_route(const Network& to, const Address& hop) {
    auto reaches = [&](const Network& own) { return own.contains(hop) || is_link_local(hop); };
    if (std::ranges::none_of(subnets.addresses, reaches))
      return errh->error("the next hop %s is in no ADDRESS's subnet", to_string(hop).c_str());
    subnets.routes.push_back({to, hop});
    return 0;
  }

  int read_route(const String& text) {
    Vector<String> words;
    cp_spacevec(text, words);
    std::optional<Network> to = words.size() == 2 ? prefix(words[0]) : std::nullopt;
    std::optional<Address> hop = to ? address(words[1]) : std::nullopt;
    if (to && hop) return add_route(*to, *hop);
    return errh->error("ROUTE: expected a prefix and a next hop of one IP version, not '%s'", text.c_str());
  }

  int read_hairpin(const String& text) {
    std::optional<Network> turned = prefix(text);
    if (!turned) return errh->error("HAIRPIN: expected an address or a prefix, not '%s'", text.c_str());
    if (subnets.addresses.empty()) return errh->error("HAIRPIN: no ADDRESS is of %s's version", text.c_str());
    subnets.hairpins.push_back(*turned);
    return 0;
  }

  // As with any keyword, the last one counts.
  int read_gateway(const Vector<String>& texts) {
    std::optional<Address> hop;
    for (const String& text : texts) {
      if (!is_mine(text)) continue;
      hop = address(text);
      if (!hop) return errh->error("GATEWAY: expected an address, not '%s'", text.c_str());
    }
    return hop && *hop != Address{} ? add_route({}, *hop) : 0;
  }

  int read_each(const Vector<String>& texts, int (SubnetReader::*read_one)(const String&)) {
    for (const String& text : texts) {
      if (is_mine(text) && (this->*read_one)(text) < 0) return -1;
    }
    return 0;
  }

  int read(const Vector<String>& addresses, const Vector<String>& routes, const Vector<String>& gateways,
           const Vector<String>& hairpins) {
    if (read_each(addresses, &SubnetReader::read_address) < 0) return -1;
    auto is_routable = [](const Network& own) { return own.address.routable(); };
    if (!subnets.addresses.empty() && std::ranges::none_of(subnets.addresses, is_routable))
      return errh->error("ADDRESS: IPv6 needs one that is not link-local");
    if (read_each(routes, &SubnetReader::read_route) < 0 || read_gateway(gateways) < 0) return -1;
    return read_each(hairpins, &SubnetReader::read_hairpin);
  }
};

}  // namespace

int VirtualGateway::configure(Vector<String>& conf, ErrorHandler* errh) {
  edge::Gateway::Settings settings;
  Vector<String> addresses;
  Vector<String> routes;
  Vector<String> gateways;
  Vector<String> hairpins;
  EtherAddress ether;
  EtherAddress physical;
  if (Args(conf, this, errh)
          .read_all("ADDRESS", AnyArg(), addresses)
          .read_m("ETHER", ether)
          .read_m("PHYSICAL", physical)
          .read_all("GATEWAY", AnyArg(), gateways)
          .read_all("ROUTE", AnyArg(), routes)
          .read("MTU", BoundedIntArg(576, 65535), settings.mtu)
          .read("VLAN", BoundedIntArg(1, 4094), settings.vlan)
          .read("REASSEMBLE", settings.reassembles)
          .read_all("HAIRPIN", AnyArg(), hairpins)
          .read("INSIDE", ElementCastArg("VirtualGateway"), _inside)
          .complete() < 0) {
    return -1;
  }
  if (_inside == this) return errh->error("INSIDE: expected another gateway");
  settings.ether = to_mac(ether);
  settings.physical = to_mac(physical);
  if ((settings.ether[0] & 1) != 0) return errh->error("ETHER: a multicast address cannot be used");
  if ((settings.physical[0] & 1) != 0) return errh->error("PHYSICAL: a multicast address cannot be used");
  if (addresses.empty()) return errh->error("ADDRESS: at least one is needed");
  if (SubnetReader<Ipv4>{settings.ipv4, this, errh}.read(addresses, routes, gateways, hairpins) < 0 ||
      SubnetReader<Ipv6>{settings.ipv6, this, errh}.read(addresses, routes, gateways, hairpins) < 0) {
    return -1;
  }
  if (!settings.ipv6.addresses.empty() && settings.mtu < ip6::kLeastMtu)
    return errh->error("MTU: IPv6 needs at least 1280");
  if (threaded()) _mutex = &_own_mutex;
  _gateway.emplace(std::move(settings), static_cast<edge::Gateway::Host&>(*this));
  return 0;
}

}  // namespace flowkeel
