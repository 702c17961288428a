#include <flowkeel/policy/scanner.hh>
#include <flowkeel/policy/words.hh>

#include <bitset>

namespace flowkeel::policy {
namespace {

using Items = std::vector<std::string>;

std::string joined(const Items& items, char separator) {
  std::string text;
  for (const std::string& item : items) (text.empty() ? text : text += separator) += item;
  return text;
}

std::string range_text(Range<uint32_t> range) {
  return std::to_string(range.first) + (range.first == range.last ? "" : "-" + std::to_string(range.last));
}

template <class Address, class Number>
std::string hosts_text(Range<Number> range) {
  std::string first = to_string(Address::of(range.first));
  Number span = range.last - range.first;
  if (span == 0) return first;
  if ((span & (span + 1)) != 0 || (range.first & span) != 0) {
    return first + "-" + to_string(Address::of(range.last));
  }
  unsigned length = 8 * sizeof(Number);
  for (; span != 0; span >>= 1) length--;
  return first + "/" + std::to_string(length);
}

Items value_items(const Values& values, bool of_addresses) {
  Items items;
  for (auto range : values.numbers)
    items.push_back(of_addresses ? hosts_text<Ipv4>(range) : range_text(range));
  for (auto range : values.ipv6) items.push_back(hosts_text<Ipv6>(range));
  return items;
}

std::string flag_names(uint32_t flags) {
  Items names;
  for (unsigned bit = 0; bit < 8; bit++) {
    if ((flags >> bit & 1) != 0) names.emplace_back(kFlagWords[bit]);
  }
  return flags == 0 ? "none" : joined(names, '+');
}

// Covers the values with VALUE/MASK pairs, each as wide as it can be.
Items flag_items(const Ranges<uint32_t>& values) {
  std::bitset<256> wanted;
  for (auto range : values) {
    for (uint32_t flags = range.first; flags <= range.last; flags++) wanted.set(flags);
  }
  Items items;
  std::bitset<256> covered;
  for (uint32_t flags = 0; flags < 256; flags++) {
    if (!wanted[flags] || covered[flags]) continue;
    uint32_t mask = 255;
    std::vector<uint32_t> members = {flags};
    for (uint32_t bit = 1; bit < 256; bit *= 2) {
      if (!std::ranges::all_of(members, [&](uint32_t member) { return wanted.test(member ^ bit); })) continue;
      mask &= ~bit;
      for (size_t i = members.size(); i-- > 0;) members.push_back(members[i] ^ bit);
    }
    for (uint32_t member : members) covered.set(member);
    items.push_back(flag_names(flags & mask) + "/" + flag_names(mask));
  }
  return items;
}

Items type_items(const Ranges<uint32_t>& values) {
  Items items;
  for (auto [first, last] : values) {
    while (first <= last) {
      bool whole = first % 256 == 0 && last - first >= 255;
      uint32_t end = whole ? (last + 1) / 256 * 256 - 1 : std::min(last, first | 255);
      items.push_back(whole ? range_text({first / 256, end / 256})
                            : std::to_string(first / 256) + "/" + range_text({first % 256, end % 256}));
      first = end + 1;
    }
  }
  return items;
}

Items match_items(Field field, const Values& values) {
  if (field == kFlags) return flag_items(values.numbers);
  if (field == kIcmpType) return type_items(values.numbers);
  if (field != kState) return value_items(values, is_address(field));
  Items items;
  for (uint32_t standing = 0; standing <= kMostOf[kState]; standing++) {
    if (contains(values.numbers, standing)) items.emplace_back(kStandingWords[standing]);
  }
  return items;
}

std::string mark_text(uint32_t value, uint32_t mask) {
  return std::to_string(value) + (mask == ~0U ? "" : "/" + std::to_string(mask));
}

std::string match_text(const Policy& policy, const Match& match) {
  Field field = match.field;
  for (const Shorthand& name : kShorthands) {
    if (name.field == field && numbers_of(policy, match) == Ranges<uint32_t>{{name.value, name.value}}) {
      return std::string(name.word);
    }
  }
  std::string text = field == kSource || field == kSourcePort ? "from" : "to";
  if (field == kSourcePort || field == kDestinationPort) text += " port";
  for (const Listing& listing : kListings) {
    if (listing.field == field) text = listing.word;
  }
  const char* sign = match.negated ? " not " : " ";
  if (field == kMark) return "marked" + (sign + mark_text(match.values.numbers.at(0).first, match.mask));

  Items items = match_items(field, match.values);
  for (uint32_t set : match.sets) items.push_back("@" + policy.sets[set].name);
  if (!items.empty()) return text + sign + joined(items, ',');
  // No list is empty, so this is said as the opposite of everything.
  return text + (match.negated ? " " : " not ") +
         (is_address(field) ? "any" : joined(match_items(field, {{{0, kMostOf[field]}}, {}}), ','));
}

}  // namespace

Ranges<uint32_t> numbers_of(const Policy& policy, const Match& match) {
  Ranges<uint32_t> numbers = match.values.numbers;
  for (uint32_t set : match.sets) {
    std::ranges::copy(policy.sets[set].values.numbers, std::back_inserter(numbers));
  }
  tidy(numbers);
  return match.negated ? complement(numbers, kMostOf[match.field]) : numbers;
}

std::string to_text(const Policy& policy, const Rule& rule) {
  std::string text(kActionWords[static_cast<size_t>(rule.action)]);
  if (rule.rejection != Rejection::kDefault) {
    text.append(" with ").append(kRejectionWords[static_cast<size_t>(rule.rejection)]);
  }
  if (rule.action == Action::kMark) text += " " + mark_text(rule.mark, rule.mark_mask);
  if (rule.action == Action::kJump || rule.action == Action::kGoto)
    text += " " + policy.chains[rule.target].name;
  for (const Match& match : rule.matches) text.append(" ").append(match_text(policy, match));
  for (const Limit& limit : rule.limits) {
    text += (limit.over ? " limit over " : " limit ") + std::to_string(limit.packets) + "/";
    text += kUnitWords[std::ranges::find(kUnitSeconds, limit.seconds) - kUnitSeconds];
    text += " burst " + std::to_string(limit.burst);
  }
  if (rule.timeout != 0) text += " timeout " + std::to_string(rule.timeout);
  if (rule.name.empty()) return text;
  text += " name \"";
  for (char c : rule.name) (c == '"' || c == '\\' ? text += '\\' : text) += c;
  return text + '"';
}

std::string to_text(const Policy& policy) {
  std::string text;
  if (policy.every_packet) text += "option every-packet\n";
  if (policy.pickup) text += "option pickup\n";
  if (policy.keep_connections) text += "option keep-connections\n";
  for (const Set& set : policy.sets) {
    if (set.values.size() == 0) text += "set " + set.name + "\n";
    for (const std::string& item : value_items(set.values, set.of_addresses)) {
      text.append("set ").append(set.name).append(" ").append(item).append("\n");
    }
  }
  for (const Chain& chain : policy.chains) {
    if (!chain.is_stage) {
      text += "chain " + chain.name + "\n";
    } else if (!chain.name.empty()) {
      text += "stage " + chain.name + (chain.accepts ? " default accept\n" : " default drop\n");
    }
    for (const Rule& rule : chain.rules) text.append(to_text(policy, rule)).append("\n");
  }
  return text;
}

}  // namespace flowkeel::policy
