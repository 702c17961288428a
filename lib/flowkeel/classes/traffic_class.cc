#include <flowkeel/classes/traffic_class.hh>

#include <algorithm>
#include <sstream>

namespace flowkeel::classes {
namespace {

template <class Item, class Value>
bool append(std::vector<Item>& list, const std::optional<Value>& value) {
  if (value) list.push_back(*value);
  return value.has_value();
}

bool is_condition(std::string_view word) {
  return word == "protocol" || word == "inside" || word == "outside" || word == "inside_port" ||
         word == "outside_port";
}

bool read_value(std::string_view condition, std::string_view word, TrafficClass& result) {
  if (condition == "protocol") return append(result.protocols, parse_number(word, 255));
  End& end = condition.starts_with("inside") ? result.inside : result.outside;
  if (condition.ends_with("_port")) return append(end.ports, parse_ports(word));
  return append(end.ipv4, parse_prefix(word)) || append(end.ipv6, parse_prefix6(word));
}

bool any_contains(const auto& list, const auto& value) {
  return std::ranges::any_of(list, [&](const auto& item) { return item.contains(value); });
}

template <class Address>
bool has(const End& end, const Address& address, Be16 port, uint8_t protocol) {
  // A ping's identifier is no port.
  bool has_ports = protocol == ip::kTcp || protocol == ip::kUdp;
  if (!end.ports.empty() && !(has_ports && any_contains(end.ports, port.value()))) return false;
  if (end.ipv4.empty() && end.ipv6.empty()) return true;
  if constexpr (std::is_same_v<Address, Ipv4>) {
    return any_contains(end.ipv4, address);
  } else {
    return any_contains(end.ipv6, address);
  }
}

template <class Key>
bool goes_through_as(std::span<const TrafficClass> classes, Bytes packet, Direction direction) {
  BasicFlow<Key> flow;
  if (parse_flow(packet, flow) != Drop::kNone) return true;
  Key key = direction == Direction::kForward ? flow.key : flow.key.reversed();
  uint8_t protocol = key.protocol();
  for (const TrafficClass& one : classes) {
    if ((one.protocols.empty() || std::ranges::count(one.protocols, protocol) != 0) &&
        has(one.inside, key.source(), key.source_port(), protocol) &&
        has(one.outside, key.destination(), key.destination_port(), protocol)) {
      return one.through;
    }
  }
  return true;
}

}  // namespace

std::string parse_class(std::string_view text, TrafficClass& result) {
  std::istringstream words{std::string(text)};
  std::string word;
  words >> word;
  if (word != "through" && word != "past") return "expected 'through' or 'past', not '" + word + "'";
  result = {};
  result.through = word == "through";
  std::string condition;
  bool has_value = true;
  while (words >> word) {
    if (is_condition(word) && has_value) {
      condition = word;
      has_value = false;
    } else if (condition.empty()) {
      return "expected protocol, inside, outside, inside_port or outside_port, not '" + word + "'";
    } else if (read_value(condition, word, result)) {
      has_value = true;
    } else {
      return condition.append(" cannot be '").append(word).append("'");
    }
  }
  return has_value ? "" : condition + " needs a value";
}

bool goes_through(std::span<const TrafficClass> classes, Bytes packet, Direction direction) {
  return is_ipv6(packet) ? goes_through_as<FlowKey6>(classes, packet, direction)
                         : goes_through_as<FlowKey>(classes, packet, direction);
}

}  // namespace flowkeel::classes
