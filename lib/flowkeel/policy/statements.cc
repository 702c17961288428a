// Flowkeel's own format.
#include <flowkeel/net/headers6.hh>
#include <flowkeel/policy/reader.hh>
#include <flowkeel/policy/words.hh>

namespace flowkeel::policy {
namespace {

constexpr uint32_t kLongestIdle = 14 * 24 * 3600;
constexpr size_t kMostMatches = 1024, kLongestLabel = 1024;

// Calls take(item) for each item of a list, which may have spaces after its commas.
template <class Take>
void for_each_item(Words& words, Take take) {
  for (bool more = true; more;) {
    std::string_view word = words.next();
    more = word.ends_with(',');
    do take(take_until(word, ','));
    while (!word.empty());
  }
}

std::optional<uint32_t> to_flags(std::string_view text) {
  if (auto number = to_number(text, 255)) return number;
  if (is_word(text, "none")) return 0;
  if (text.ends_with('+')) return std::nullopt;
  uint32_t flags = 0;
  do {
    auto bit = find_word(take_until(text, '+'), kFlagWords);
    if (!bit) return std::nullopt;
    flags |= 1U << *bit;
  } while (!text.empty());
  return flags;
}

// Of VALUE[/MASK].
template <class Parse>
std::optional<std::pair<uint32_t, uint32_t>> to_masked(std::string_view text, uint32_t all, Parse parse) {
  size_t slash = text.find('/');
  std::optional<uint32_t> value = parse(text.substr(0, slash));
  std::optional<uint32_t> mask = slash == text.npos ? all : parse(text.substr(slash + 1));
  if (!value || !mask) return std::nullopt;
  return std::pair{*value, *mask};
}

std::pair<uint32_t, uint32_t> take_mark(Words& words) {
  auto parse = [](std::string_view text) { return to_number(text, ~0U); };
  return words.take_value(to_masked(words.peek(), ~0U, parse), "a mark, as VALUE or VALUE/MASK");
}

Range<uint32_t> with_any_code(Range<uint32_t> types) { return {types.first << 8, types.last << 8 | 255}; }

Range<uint32_t> to_icmp_types(std::string_view item) {
  if (auto types = to_range(item, 255)) return with_any_code(*types);
  std::string_view rest = item;
  auto type = to_number(take_until(rest, '/'), 255);
  auto codes = to_range(rest, 255);
  if (!type || !codes) expected(item, "an ICMP type from 0 to 255, a range of them, or TYPE/CODE");
  return {*type << 8 | codes->first, *type << 8 | codes->last};
}

void add_item(std::string_view item, Field field, Values& values) {
  Ranges<uint32_t>& numbers = values.numbers;
  if (is_address(field)) {
    if (!add_hosts(item, values, true)) expected(item, "'any', an address, a prefix, a range or a @set");
  } else if (field == kState) {
    auto standing = find_word(item, kStandingWords);
    if (!standing) expected(item, "'new', 'established', 'related', 'invalid' or 'untracked'");
    numbers.push_back({static_cast<uint32_t>(*standing), static_cast<uint32_t>(*standing)});
  } else if (field == kFlags) {
    auto flags = to_masked(item, 255, to_flags);
    if (!flags) expected(item, "TCP flags, such as syn/syn+ack");
    std::ranges::copy(masked_numbers(flags->first, flags->second, 255), std::back_inserter(numbers));
    tidy(numbers);
  } else if (field == kIcmpType) {
    numbers.push_back(to_icmp_types(item));
  } else if (auto range = to_range(item, kMostOf[field])) {
    numbers.push_back(*range);
  } else if (field == kSourcePort || field == kDestinationPort) {
    expected(item, "a port or a range such as 1024-65535");
  } else {
    for (const Shorthand& name : kShorthands) {
      if (name.field == field && is_word(item, name.word)) return numbers.push_back({name.value, name.value});
    }
    expected(item, "a number from 0 to " + std::to_string(kMostOf[field]) + ", or a range");
  }
}

uint32_t take_count(Words& words, uint32_t most, const char* wanted) {
  std::optional<uint32_t> count = to_number(words.peek(), most);
  return words.take_value(count == 0U ? std::nullopt : count, wanted);
}

Limit take_limit(Words& words) {
  constexpr uint32_t kMost = 1'000'000'000;
  Limit limit;
  limit.over = words.take("over");
  std::string_view rate = words.peek();
  limit.packets = to_number(take_until(rate, '/'), kMost).value_or(0);
  std::optional<size_t> unit = limit.packets == 0 ? std::nullopt : find_word(rate, kUnitWords);
  limit.seconds = kUnitSeconds[words.take_value(unit, "a rate such as 10/second, per minute, hour or day")];
  if (words.take("burst")) limit.burst = take_count(words, kMost, "a burst from 1 to 1000000000");
  return limit;
}

// A port, a type or flags mean nothing in another protocol's packets.
void check_protocols(const Policy& policy, const Rule& rule) {
  Ranges<uint32_t> allowed = {{0, 255}};
  for (const Match& match : rule.matches) {
    if (match.field == kProtocol) allowed = intersection(allowed, numbers_of(policy, match));
  }
  auto need = [&](uint32_t one, uint32_t other, const char* cause) {
    for (const Range<uint32_t>& range : allowed) {
      if (range.first != range.last || (range.first != one && range.first != other)) throw Fault(cause);
    }
  };
  for (const Match& match : rule.matches) {
    if (match.field == kSourcePort || match.field == kDestinationPort) {
      need(ip::kTcp, ip::kUdp, "a rule with a port must say 'tcp' or 'udp'");
    } else if (match.field == kIcmpType) {
      need(ip::kIcmp, ip6::kIcmp, "a rule with a type must say 'icmp' or 'icmpv6'");
    } else if (match.field == kFlags) {
      need(ip::kTcp, ip::kTcp, "a rule with flags must say 'tcp'");
    }
  }
}

}  // namespace

void Reader::statement(Words& words) {
  if (words.take("set")) {
    set_statement(words);
  } else if (bool is_stage = words.take("stage"); is_stage || words.take("chain")) {
    chain_statement(words, is_stage);
  } else if (!words.take("option")) {
    rule_statement(words);
  } else if (words.take("every-packet")) {
    policy_.every_packet = true;
  } else if (words.take("pickup")) {
    policy_.pickup = true;
  } else if (words.take("keep-connections")) {
    policy_.keep_connections = true;
  } else {
    expected(words.peek(), "'every-packet', 'pickup' or 'keep-connections'");
  }
  if (!words.done()) expected(words.peek(), "the end of the line");
}

void Reader::set_statement(Words& words) {
  Set& set = policy_.sets[open_set(words.next())];
  while (!words.done()) {
    for_each_item(words, [&](std::string_view item) {
      bool first = set.values.size() == 0;
      auto numbers = to_range(item, ~0U);
      if (!numbers && !add_hosts(item, set.values, true)) expected(item, "an address, a prefix or a number");
      if (!first && set.of_addresses == numbers.has_value()) {
        expected(item, set.of_addresses ? "an address, like the rest of the set"
                                        : "a number, like the rest of the set");
      }
      if (numbers) set.values.numbers.push_back(*numbers);
      set.of_addresses = !numbers;
      policy_.prefixes += numbers ? 0 : 1;
      count_items(1);
    });
  }
}

void Reader::chain_statement(Words& words, bool is_stage) {
  Chain chain{std::string(words.next()), is_stage, false, {}};
  if (!is_name(chain.name)) expected(chain.name, "a name, of letters, digits, '_', '.' and '-'");
  if (is_stage && words.take("default")) {
    chain.accepts = words.take("accept");
    if (!chain.accepts && !words.take("drop")) expected(words.peek(), "'accept' or 'drop'");
  }
  if (!chains_.emplace(std::pair{is_stage, chain.name}, policy_.chains.size()).second) {
    throw Fault((is_stage ? "there is already a stage " : "there is already a chain ") + chain.name);
  }
  if (chains_.size() > kMostRules) throw Fault("a firewall may have at most 250000 chains and stages");
  policy_.chains.push_back(std::move(chain));
}

void Reader::rule_statement(Words& words) {
  Rule rule;
  action(words, rule);
  while (!words.done()) {
    clause(words, rule);
    if (rule.matches.size() + rule.limits.size() > kMostMatches) {
      throw Fault("a rule may have at most 1024 matches");
    }
  }
  check_protocols(policy_, rule);
  add_rule(std::move(rule));
}

void Reader::action(Words& words, Rule& rule) {
  rule.action = Action(words.take_value(
      find_word(words.peek(), kActionWords),
      "'accept' or 'drop', or reject, count, mark, jump, goto, return, set, stage, chain or option"));
  if (rule.action == Action::kReject && words.take("with")) {
    rule.rejection = Rejection(words.take_value(find_word(words.peek(), kRejectionWords),
                                                "'reset', or an error such as 'admin-prohibited'"));
  } else if (rule.action == Action::kMark) {
    std::tie(rule.mark, rule.mark_mask) = take_mark(words);
  } else if (rule.action == Action::kJump || rule.action == Action::kGoto) {
    if (!is_name(words.peek())) expected(words.peek(), "a chain's name");
    bool first = policy_.chains.empty();
    jumps_.push_back({first ? 0 : policy_.chains.size() - 1, first ? 0 : policy_.chains.back().rules.size(),
                      std::string(words.next()), place()});
  }
}

void Reader::clause(Words& words, Rule& rule) {
  if (words.take("from")) return end(words, rule, kSource, kSourcePort);
  if (words.take("to")) return end(words, rule, kDestination, kDestinationPort);
  for (const auto& [word, field, value] : kShorthands) {
    if (words.take(word)) return rule.matches.push_back({field, false, ~0U, {{{value, value}}, {}}, {}});
  }
  for (const auto& [word, field] : kListings) {
    if (words.take(word)) return rule.matches.push_back(list(words, field));
  }
  if (words.take("marked")) {
    bool negated = words.take("not");
    auto [value, mask] = take_mark(words);
    rule.matches.push_back({kMark, negated, mask, {{{value, value}}, {}}, {}});
  } else if (words.take("limit")) {
    rule.limits.push_back(take_limit(words));
  } else if (words.take("timeout")) {
    if (rule.action != Action::kAccept) throw Fault("only an 'accept' rule can have a timeout");
    rule.timeout = take_count(words, kLongestIdle, "seconds, from 1 to 1209600");
  } else if (words.take("name")) {
    rule.name = words.take_quoted();
    if (rule.name.size() > kLongestLabel) throw Fault("a rule's name may have at most 1024 bytes");
  } else {
    expected(words.peek(), "a match such as 'tcp', 'from' or 'state', an option, or the end of the rule");
  }
}

void Reader::end(Words& words, Rule& rule, Field hosts, Field ports) {
  if (!is_word(words.peek(), "port") && !words.take("any")) rule.matches.push_back(list(words, hosts));
  if (words.take("port")) rule.matches.push_back(list(words, ports));
}

Match Reader::list(Words& words, Field field) {
  Match match;
  match.field = field;
  match.negated = words.take("not");
  if (is_address(field) && match.negated && words.take("any")) {
    match.negated = false;
    return match;
  }
  for_each_item(words, [&](std::string_view item) {
    count_items(1);
    if (item.starts_with('@') && field != kState && field != kFlags) return use_set(item.substr(1), match);
    add_item(item, field, match.values);
    policy_.prefixes += is_address(field) ? 1 : 0;
  });
  tidy(match.values);
  return match;
}

void Reader::use_set(std::string_view name, Match& match) {
  auto found = sets_.find(name);
  if (found == sets_.end()) expected(name, "the name of a set from an earlier line");
  Set& set = policy_.sets[found->second];
  if (!used_sets_[found->second]) tidy(set.values);
  used_sets_[found->second] = true;
  if (set.values.size() > 0 && set.of_addresses != is_address(match.field)) {
    throw Fault("the set " + set.name +
                (set.of_addresses ? " has addresses, and numbers are needed here"
                                  : " has numbers, and addresses are needed here"));
  }
  uint32_t most = match.field == kIcmpType ? 255 : kMostOf[match.field];
  if (!set.values.numbers.empty() && set.values.numbers.back().last > most) {
    throw Fault("the set " + set.name + " has a number above " + std::to_string(most));
  }
  if (match.field != kIcmpType) return match.sets.push_back(found->second);
  count_items(set.values.size());
  std::ranges::transform(set.values.numbers, std::back_inserter(match.values.numbers), with_any_code);
}

}  // namespace flowkeel::policy
