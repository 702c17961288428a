// The filter sets of Taylor and Turner's ClassBench:
//   @SOURCE/N DESTINATION/N LOW : HIGH LOW : HIGH PROTOCOL/MASK [FLAGS/MASK]
#include <flowkeel/net/headers6.hh>
#include <flowkeel/policy/reader.hh>

namespace flowkeel::policy {
namespace {

Range<uint32_t> take_port_column(Words& words) {
  std::string text(words.next());
  while (!words.done() && (text.ends_with(':') || words.peek().starts_with(':'))) text += words.next();
  std::string range = text;
  std::ranges::replace(range, ':', '-');
  auto ports = to_range(range, 65535);
  if (!ports || range == text) expected(text, "a range of ports, such as 0 : 65535");
  return *ports;
}

// Returns the value, less its bits outside the mask, and the mask.
std::pair<uint32_t, uint32_t> take_masked_column(Words& words, uint32_t most, const char* wanted) {
  std::string_view text = words.peek();
  auto value = to_number(take_until(text, '/'), most);
  uint32_t mask = words.take_value(value ? to_number(text, most) : std::nullopt, wanted);
  return {*value & mask, mask};
}

}  // namespace

void Reader::classbench_rule(Words& words) {
  Rule rule;
  auto add = [&](Field field, Ranges<uint32_t> numbers) {
    count_items(numbers.size());
    rule.matches.push_back({field, false, ~0U, {std::move(numbers), {}}, {}});
  };
  if (!words.peek().starts_with('@')) expected(words.peek(), "a ClassBench rule, which starts with '@'");
  for (Field field : {kSource, kDestination}) {
    std::string_view word = words.next().substr(field == kSource ? 1 : 0);
    add(field, {});
    if (!add_hosts(word, rule.matches.back().values, false)) expected(word, "a prefix");
    policy_.prefixes++;
  }
  for (Field field : {kSourcePort, kDestinationPort}) {
    Range<uint32_t> ports = take_port_column(words);
    if (ports != Range<uint32_t>{0, 65535}) add(field, {ports});
  }
  auto [protocol, protocol_mask] = take_masked_column(words, 255, "a protocol and mask, such as 0x06/0xFF");
  Ranges<uint32_t> protocols = masked_numbers(protocol, protocol_mask, 255);
  if (rule.matches.size() > 2)
    protocols = intersection(protocols, {{ip::kTcp, ip::kTcp}, {ip::kUdp, ip::kUdp}});

  auto [flags, mask] = words.done()
                           ? std::pair{0U, 0U}
                           : take_masked_column(words, 65535, "flags and mask, such as 0x1000/0x1000");
  if (!words.done()) expected(words.peek(), "the end of the rule");
  if (mask != 0) {
    if (protocol_mask != 255) throw Fault("a rule with flags must have one protocol, with the mask 0xFF");
    if (protocol == ip::kIcmp || protocol == ip6::kIcmp) {
      add(kIcmpType, masked_numbers(flags, mask, 65535));
    } else if (protocol == ip::kTcp && (flags & 255) == 0) {
      add(kFlags, masked_numbers(flags >> 8, mask >> 8, 255));
    } else if (flags != 0) {
      protocols.clear();  // bits that a packet does not have are zero
    }
  }
  if (protocols != Ranges<uint32_t>{{0, 255}}) add(kProtocol, std::move(protocols));
  add_rule(std::move(rule));
}

}  // namespace flowkeel::policy
