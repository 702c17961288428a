#include "elements/functions/natarguments.hh"

#include "elements/functions/functionelement.hh"

namespace flowkeel {
namespace {

// Sets `result` to the place of `word` among `choices`, unless it is empty.
template <class Choice>
bool choose(const char* keyword, const String& word, std::initializer_list<const char*> choices,
            Choice& result, ErrorHandler* errh) {
  std::string expected;
  size_t place = 0;
  for (const char* choice : choices) {
    if (word == choice) result = static_cast<Choice>(place);
    if (word == choice || word.empty()) return true;
    expected += place == 0 ? "'" : place + 1 == choices.size() ? " or '" : ", '";
    expected.append(choice).append("'");
    place++;
  }
  errh->error("%s: expected %s, not '%s'", keyword, expected.c_str(), word.c_str());
  return false;
}

// IPv4 has at most one colon in a word, before the ports.
bool mentions_ipv6(std::string_view text) {
  size_t last_word = text.find_last_of(" \t\r\n") + 1;
  return std::ranges::count(text.substr(last_word), ':') > 1;
}

}  // namespace

int NatArguments::read(Vector<String>& conf, const Element* element, ErrorHandler* errh) {
  // The first address needs no keyword, and has no space in it.
  if (!conf.empty() && !conf[0].empty() && view(conf[0]).find_first_of(" \t\r\n") == std::string_view::npos) {
    conf[0] = "ADDRESS " + conf[0];
  }
  Vector<String> addresses;
  Vector<String> forwards;
  String ports = "1024-65535";
  String scope = "::/0";
  String mapping;
  String filtering;
  String port_choice;
  Timeouts& timeouts = behaviour.timeouts;
  four.capacity = kDefaultCapacity;
  behaviour.forward_limit = timeouts.tcp_closing = 0;
  Args args(conf, element, errh);
  args.read_all("ADDRESS", AnyArg(), addresses)
      .read_all("FORWARD", AnyArg(), forwards)
      .read("PORTS", AnyArg(), ports)
      .read("SHARED", shared)
      .read("SCOPE6", AnyArg(), scope)
      .read("MAPPING", WordArg(), mapping)
      .read("FILTERING", WordArg(), filtering)
      .read("PORT_CHOICE", WordArg(), port_choice)
      .read("PARITY", behaviour.parity)
      .read("INBOUND_REFRESH", behaviour.inbound_refresh)
      .read("REJECT", reject)
      .read("HOST_LIMIT", BoundedIntArg(1U, kLargestTable), behaviour.host_limit)
      .read("FORWARD_LIMIT", BoundedIntArg(1U, kLargestTable), behaviour.forward_limit)
      .read("CAPACITY", BoundedIntArg(1U, kLargestTable), four.capacity)
      .read("CAPACITY6", BoundedIntArg(1U, kLargestTable), six.capacity)
      .read("TCP_CLOSING_TIMEOUT", TimeoutArg(), timeouts.tcp_closing);
  if (FunctionElement::read_timeouts(exporter.read(args), timeouts).complete() < 0) return -1;
  if (timeouts.tcp_closing == 0) timeouts.tcp_closing = timeouts.tcp_opening;
  if (six.capacity == 0) six.capacity = std::min(four.capacity, 1U << 16);

  if (read_addresses(addresses, element, errh) < 0 || read_scope(scope, errh) < 0) return -1;
  std::optional<PortRange> range = parse_ports(view(ports));
  if (!range || range->low == 0) {
    return errh->error("PORTS: expected a range within 1-65535, not '%s'", ports.c_str());
  }
  behaviour.ports = *range;
  if (!choose("MAPPING", mapping, {"endpoint", "flow"}, behaviour.style, errh) ||
      !choose("FILTERING", filtering, {"endpoint", "address", "address-and-port"}, behaviour.filtering,
              errh) ||
      !choose("PORT_CHOICE", port_choice, {"preserve", "random"}, behaviour.random_ports, errh)) {
    return -1;
  }
  if (behaviour.style == nat::Style::kFlow) {
    if (!filtering.empty() && behaviour.filtering != nat::Filtering::kAddressAndPort) {
      return errh->error("FILTERING: with 'MAPPING flow' it is always 'address-and-port'");
    }
    behaviour.filtering = nat::Filtering::kAddressAndPort;
  }
  return read_forwards(forwards, errh);
}

int NatArguments::read_addresses(const Vector<String>& addresses, const Element* element,
                                 ErrorHandler* errh) {
  if (addresses.empty()) return errh->error("ADDRESS: a NAT needs at least one public address");
  for (const String& text : addresses) {
    std::string word(view(text));
    // It may be a name from AddressInfo.
    if (IPAddress named; IPAddressArg().parse(text, named, ArgContext(element)))
      word = to_string(to_ipv4(named));
    std::string fault = mentions_ipv6(word) ? six.pool.add(word) : four.pool.add(word);
    if (!fault.empty()) return errh->error("ADDRESS: %s", fault.c_str());
  }
  return 0;
}

int NatArguments::read_scope(const String& text, ErrorHandler* errh) {
  std::optional<Prefix6> prefix = parse_prefix6(view(text));
  if (!prefix) return errh->error("SCOPE6: expected an IPv6 prefix, not '%s'", text.c_str());
  scope6 = *prefix;
  if (six.pool.empty() || scope6.contains(six.pool.at(0))) return 0;
  return errh->error("SCOPE6: %s must also hold the public addresses", text.c_str());
}

int NatArguments::read_forwards(const Vector<String>& forwards, ErrorHandler* errh) {
  for (const String& text : forwards) {
    auto add = [&](auto& version) {
      return version.forwards->add(view(text), version.pool, behaviour.sharding);
    };
    std::string fault = mentions_ipv6(view(text)) ? add(six) : add(four);
    if (!fault.empty()) return errh->error("FORWARD %s: %s", text.c_str(), fault.c_str());
  }
  return 0;
}

const char* NatArguments::fixed_change(const NatArguments& next) const {
  const nat::Behaviour& was = behaviour;
  const nat::Behaviour& now = next.behaviour;
  const std::pair<const char*, bool> kept[] = {
      {"ADDRESS", four.pool == next.four.pool && six.pool == next.six.pool},
      {"PORTS", was.ports.low == now.ports.low && was.ports.high == now.ports.high},
      {"SCOPE6", scope6.address == next.scope6.address && scope6.length == next.scope6.length},
      {"MAPPING", was.style == now.style},
      {"FILTERING", was.filtering == now.filtering},
      {"PORT_CHOICE", was.random_ports == now.random_ports},
      {"PARITY", was.parity == now.parity},
      {"INBOUND_REFRESH", was.inbound_refresh == now.inbound_refresh},
      {"SHARED", shared == next.shared},
      {"REJECT", reject == next.reject},
      {"HOST_LIMIT", was.host_limit == now.host_limit},
      {"FORWARD_LIMIT", was.forward_limit == now.forward_limit},
      {"CAPACITY", four.capacity == next.four.capacity},
      {"CAPACITY6", six.capacity == next.six.capacity},
      {"TCP_TIMEOUT", was.timeouts.tcp == now.timeouts.tcp},
      {"TCP_TRANSITORY_TIMEOUT", was.timeouts.tcp_opening == now.timeouts.tcp_opening},
      {"TCP_CLOSING_TIMEOUT", was.timeouts.tcp_closing == now.timeouts.tcp_closing},
      {"UDP_TIMEOUT", was.timeouts.udp == now.timeouts.udp},
      {"ICMP_TIMEOUT", was.timeouts.icmp == now.timeouts.icmp},
  };
  for (const auto& [keyword, same] : kept) {
    if (!same) return keyword;
  }
  return nullptr;
}

}  // namespace flowkeel
