// Address arguments: as numbers, as AddressInfo's names, or as the names of network devices.
#include <ifaddrs.h>
#include <net/if.h>
#include <netpacket/packet.h>

#include <charconv>
#include <click/nameinfo.hh>
#include <click/standard/addressinfo.hh>
#include <optional>

namespace {

/// Up to four dotted bytes. Returns how many, or 0 for other text.
int parse_dotted(std::string_view text, IPAddress& result) {
  const char *at = text.begin(), *end = text.end();
  for (int count = 1; count <= 4; ++count) {
    const auto [next, failure] = std::from_chars(at, end, result.data()[count - 1]);
    if (failure != std::errc()) return 0;
    if (next == end) return count;
    if (*next != '.') return 0;
    at = next + 1;
  }
  return 0;
}

bool parse_ethernet(const String& text, EtherAddress& address) {
  const char separator = text.find_left('-') >= 0 ? '-' : ':';
  const char* at = text.begin();
  for (int i = 0; i < 6; ++i) {
    const auto [next, failure] = std::from_chars(at, text.end(), address.data()[i], 16);
    if (failure != std::errc() || next - at > 2 || (i == 5 ? next != text.end() : *next != separator))
      return false;
    at = next + 1;
  }
  return true;
}

struct NamedPrefix {
  IPAddress address, mask;
};

/// Removes `suffix` from the name if it is there.
bool take_suffix(String& name, std::string_view suffix) {
  if (!name.view().ends_with(suffix)) return false;
  name = name.substring(0, -static_cast<int>(suffix.size()));
  return true;
}

/// Gives `use` the device's first address of that family.
template <typename Use>
bool with_device_address(const String& device, int family, Use use) {
  ifaddrs* all = nullptr;
  if (!device || device.length() >= IFNAMSIZ || getifaddrs(&all) < 0) return false;
  const ifaddrs* entry = all;
  while (entry && !(entry->ifa_addr && entry->ifa_addr->sa_family == family && device == entry->ifa_name))
    entry = entry->ifa_next;
  const bool found = entry && use(*entry);
  freeifaddrs(all);
  return found;
}

bool device_prefix(const String& device, NamedPrefix& prefix) {
  return with_device_address(device, AF_INET, [&](const ifaddrs& entry) {
    prefix = {reinterpret_cast<const sockaddr_in*>(entry.ifa_addr)->sin_addr,
              reinterpret_cast<const sockaddr_in*>(entry.ifa_netmask)->sin_addr};
    return true;
  });
}

std::optional<IPAddress> device_gateway(const String& device) {
  FILE* routes = fopen("/proc/net/route", "re");
  if (!routes) return std::nullopt;
  std::optional<IPAddress> found;
  for (char line[256]; !found && fgets(line, sizeof line, routes);) {
    Vector<String> columns;  // device, destination, gateway, ...
    cp_spacevec(line, columns);
    if (uint32_t gateway = 0; columns.size() > 2 && columns[0] == device && columns[1] == "00000000" &&
                              IntArg(16).parse(columns[2], gateway) && gateway)
      found = gateway;
  }
  fclose(routes);
  return found;
}

bool defined_prefix(const String& name, const Element* context, NamedPrefix& prefix) {
  return NameInfo::query(NameInfo::T_IP_PREFIX, context, name, &prefix, sizeof prefix);
}

std::optional<IPAddress> named_address(String name, const Element* context) {
  NamedPrefix prefix;
  if (take_suffix(name, ":bcast")) {
    if (!defined_prefix(name, context, prefix) && !device_prefix(name, prefix)) return std::nullopt;
    return prefix.address | ~prefix.mask;
  }
  if (take_suffix(name, ":gw")) {
    if (!defined_prefix(name, context, prefix)) {
      if (const auto gateway = device_gateway(name)) return gateway;
      if (!device_prefix(name, prefix)) return std::nullopt;
    }
    return (prefix.address & prefix.mask) | IPAddress(htonl(1));
  }
  take_suffix(name, ":ip") || take_suffix(name, ":ip4");
  if (NameInfo::query(NameInfo::T_IP_ADDR, context, name, prefix.address.data(), 4) ||
      device_prefix(name, prefix))
    return prefix.address;
  return std::nullopt;
}

}  // namespace

bool AddressInfo::query_ip(const String& name, unsigned char* address, const Element* context) {
  const std::optional<IPAddress> found = named_address(name, context);
  if (found) memcpy(address, found->data(), 4);
  return found.has_value();
}

bool AddressInfo::query_ip_prefix(const String& name, unsigned char* address, unsigned char* mask,
                                  const Element* context) {
  String bare = name;
  take_suffix(bare, ":ipnet") || take_suffix(bare, ":ip4net");
  NamedPrefix prefix;
  if (!defined_prefix(bare, context, prefix) && !device_prefix(bare, prefix)) return false;
  memcpy(address, prefix.address.data(), 4);
  memcpy(mask, prefix.mask.data(), 4);
  return true;
}

bool AddressInfo::query_ethernet(const String& name, unsigned char* address, const Element* context) {
  String bare = name;
  take_suffix(bare, ":eth") || take_suffix(bare, ":ethernet");
  return NameInfo::query(NameInfo::T_ETHERNET_ADDR, context, bare, address, 6) ||
         with_device_address(bare, AF_PACKET, [&](const ifaddrs& entry) {
           const auto* link = reinterpret_cast<const sockaddr_ll*>(entry.ifa_addr);
           if (link->sll_halen == 6) memcpy(address, link->sll_addr, 6);
           return link->sll_halen == 6;
         });
}

// Names need a context, so that AddressInfo itself, and code that parses data, can ask for numbers only.

bool IPAddressArg::parse(const String& text, IPAddress& result, const ArgContext& args) {
  IPAddress address;
  if (parse_dotted(text.view(), address) != 4 &&
      !(args.context() && AddressInfo::query_ip(text, address.data(), args.context())))
    return args.expected("an IPv4 address", text);
  result = address;
  return true;
}

bool IPAddressArg::parse(const String& text, in_addr& result, const ArgContext& args) {
  IPAddress address;
  if (!parse(text, address, args)) return false;
  result = address;
  return true;
}

bool IPAddressArg::parse(const String& text, Vector<IPAddress>& result, const ArgContext& args) {
  Vector<String> words;
  cp_spacevec(text, words);
  Vector<IPAddress> addresses;
  for (const String& word : words)
    if (!parse(word, addresses.emplace_back(), args)) return false;
  result.swap(addresses);
  return true;
}

bool IPPrefixArg::parse(const String& text, IPAddress& address, IPAddress& mask,
                        const ArgContext& args) const {
  const ArgContext quietly(args.context());
  const int slash = text.find_right('/');
  IPAddress base, bits = IPAddress::make_broadcast();
  bool valid = slash >= 0 || allow_bare_address;
  if (slash >= 0) {
    const String suffix = text.substring(slash + 1);
    if (int length = 0; BoundedIntArg(0, 32, 10).parse(suffix, length))
      bits = IPAddress::make_prefix(length);
    else
      valid = IPAddressArg::parse(suffix, bits, quietly);
  }
  const String front = slash >= 0 ? text.substring(0, slash) : text;
  // Bytes may be left out only where the mask ignores them, as in 198.18/15.
  if (const int bytes = parse_dotted(front.view(), base))
    valid &= (bits & ~IPAddress::make_prefix(8 * bytes)).empty();
  else
    valid = valid && IPAddressArg::parse(front, base, quietly);

  if (!valid &&
      !(args.context() && AddressInfo::query_ip_prefix(text, base.data(), bits.data(), args.context())))
    return args.expected("an IPv4 prefix such as 198.18.0.0/15", text);
  address = base;
  mask = bits;
  return true;
}

bool EtherAddressArg::parse(const String& text, EtherAddress& result, const ArgContext& args) {
  return parse(text, result.data(), args);
}

bool EtherAddressArg::parse(const String& text, unsigned char* result, const ArgContext& args) {
  EtherAddress address;
  if (!parse_ethernet(text, address) &&
      !(args.context() && AddressInfo::query_ethernet(text, address.data(), args.context())))
    return args.expected("an Ethernet address", text);
  memcpy(result, address.data(), 6);
  return true;
}
