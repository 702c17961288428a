#include <flowkeel/privacy/rules/cipher_policy.hh>

#include <fmt/format.h>

#include <utility>

namespace flowkeel::privacy {
namespace {

using namespace policy;
using Numbers = Ranges<uint32_t>;

Match match_of(Field field, Numbers numbers, bool negated = false) {
  return {field, negated, ~0U, {std::move(numbers), {}}, {}};
}

Rule rule_of(Action action, std::vector<Match> matches) {
  Rule rule;
  rule.action = action;
  rule.matches = std::move(matches);
  return rule;
}

Range<Ipv6::Number> addresses_of(uint32_t first_label, uint32_t last_label) {
  return {first_address(first_label), first_address(last_label) + (Ipv6::Number{1} << 96) - 1};
}

Range<Ipv6::Number> addresses_of_version(bool ipv6) {
  return addresses_of(pool_label(ipv6), pool_label(ipv6) + kIpv6Label - 1);
}

void add_label(Values& values, Space space, uint32_t label) {
  if (space == kPortSpace) return values.numbers.push_back({label, label});
  values.ipv6.push_back(addresses_of(label, label));
}

// What all of a rule's matches of one field allow.
Numbers allowed(const Policy& policy, const Rule& rule, Field field) {
  Numbers numbers = {{0, kMostOf[field]}};
  for (const Match& match : rule.matches) {
    if (match.field == field) numbers = intersection(numbers, numbers_of(policy, match));
  }
  return numbers;
}

// What a rule asks of the outer protocol and type, for one IP version inside.
struct Guise {
  bool possible = false;
  Numbers protocols;
  std::optional<Numbers> types;
};

Numbers outer_types(const Numbers& types) {
  Numbers outer;
  for (uint32_t type = 0; type <= kLumpedTypes; type++) {
    for (auto [first, last] : intersection(types, {{type * 256, type * 256 + 255}})) {
      const uint32_t base = outer_type(type) * 256;
      outer.push_back({base + outer_code(type, first % 256), base + outer_code(type, last % 256)});
    }
  }
  tidy(outer);
  return outer;
}

Guise guise_of(const Policy& policy, const Rule& rule, bool ipv6) {
  Guise guise;
  Numbers inner = allowed(policy, rule, kProtocol);
  guise.protocols = intersection(inner, {{0, ip6::kIcmp - 1}, {ip6::kIcmp + 1, 255}});
  // No outer packet has protocol 1, so it may as well go with 58.
  std::erase(guise.protocols, Range<uint32_t>{ip::kIcmp, ip::kIcmp});
  if (contains<uint32_t>(inner, ipv6 ? ip6::kIcmp : ip::kIcmp))
    guise.protocols.push_back({ip6::kIcmp, ip6::kIcmp});
  tidy(guise.protocols);
  guise.possible = !guise.protocols.empty() &&
                   contains<uint32_t>(allowed(policy, rule, kVersion), ipv6 ? 1 : 0) &&
                   (ipv6 || std::ranges::count(rule.matches, kNextHeader, &Match::field) == 0);
  if (std::ranges::count(rule.matches, kIcmpType, &Match::field) != 0) {
    Numbers types = allowed(policy, rule, kIcmpType);
    guise.types = ipv6 ? types : outer_types(types);
  }
  return guise;
}

bool differ(const Guise& one, const Guise& other) {
  return one.protocols != other.protocols || one.types != other.types;
}

const char* fault_of(const Policy& policy, const Rule& rule, Revealed revealed) {
  for (const Match& match : rule.matches) {
    if (match.field == kLength) return "sealing changes a packet's length";
    if (match.field == kVlan) return "VLAN tags do not reach the provider";
    if (match.field == kNextHeader) return "every sealed packet has the same next header; use 'protocol'";
    if (match.field == kTtl && !revealed.ttl) return "the TTL is hidden, unless 'ttl' is revealed";
    if (match.field == kDscp && !revealed.dscp) return "the DSCP is hidden, unless 'dscp' is revealed";
  }
  Guise four = guise_of(policy, rule, false);
  Guise six = guise_of(policy, rule, true);
  if (four.possible && four.types) {
    auto splits = [types = allowed(policy, rule, kIcmpType)](uint32_t first, uint32_t last) {
      Numbers asked = intersection(types, {{first, last}});
      return !asked.empty() && asked != Numbers{{first, last}};
    };
    if (splits(kLumpedTypes * 256, 65535)) return "ICMP types above 54 look alike";
    for (uint32_t type = kFirstQuery; is_query(type); type++) {
      if (splits(type * 256 + kLumpedCodes, type * 256 + 255)) return "a query's codes above 62 look alike";
    }
  }
  if (four.possible && six.possible && differ(four, six) && !rule.limits.empty()) {
    return "it becomes a rule for each IP version, and those cannot share a limit; say 'ipv4' or 'ipv6'";
  }
  return nullptr;
}

// Adds the chains of one clear policy to the encrypted one. Names of sets, chains and rules are left behind.
class Translation {
 public:
  Translation(const Policy& clear, const LabelMap& map, Policy& out) : clear_(clear), map_(map), out_(out) {}

  // Every stage begins with `head`.
  void run(const std::vector<Rule>& head) {
    first_chain_ = out_.chains.size();
    for (const Chain& chain : clear_.chains) {
      Chain made{fmt::format("c{}", out_.chains.size()), chain.is_stage, chain.accepts, {}};
      if (chain.is_stage) made.rules = head;
      for (const Rule& rule : chain.rules) add_rule(rule, made.rules);
      out_.chains.push_back(std::move(made));
    }
  }

 private:
  static constexpr size_t kLongestInline = 4;

  void add_rule(const Rule& rule, std::vector<Rule>& rules) {
    Rule common = rule;
    common.name.clear();
    common.matches.clear();
    if (rule.action == Action::kJump || rule.action == Action::kGoto) common.target += first_chain_;
    // The gateway takes this error as the verdict, and makes the answer that the clear rule asks for.
    if (rule.action == Action::kReject) common.rejection = Rejection::kAdminProhibited;
    for (const Match& match : rule.matches) {
      if (is_address(match.field) || is_port(match.field)) {
        common.matches.push_back(encrypted(match));
      } else if (match.field == kMark) {
        common.matches.push_back(match);
      } else if (match.field != kProtocol && match.field != kIcmpType && match.field != kVersion) {
        common.matches.push_back(match_of(match.field, numbers_of(clear_, match)));
      }
    }

    auto add = [&](const Guise& guise, std::optional<bool> ipv6) {
      auto& matches = rules.emplace_back(common).matches;
      if (guise.types) matches.push_back(match_of(kIcmpType, *guise.types));
      if (ipv6) matches.push_back({kSource, false, ~0U, {{}, {addresses_of_version(*ipv6)}}, {}});
      if (guise.protocols != Numbers{{0, 255}})
        matches.insert(matches.begin(), match_of(kProtocol, guise.protocols));
    };
    Guise four = guise_of(clear_, rule, false);
    Guise six = guise_of(clear_, rule, true);
    if (!four.possible && !six.possible) return add({}, std::nullopt);
    if (four.possible && six.possible && !differ(four, six)) return add(six, std::nullopt);
    if (four.possible) add(four, false);
    if (six.possible) add(six, true);
  }

  Match encrypted(const Match& match) {
    Match made{match.field, match.negated, ~0U, {}, {}};
    bool ports = is_port(match.field);
    const List& own = list_of(match.values, ports);
    made.values = own.values;
    if (own.set) made.sets.push_back(*own.set);
    for (uint32_t set : match.sets) {
      auto [at, fresh] = named_.try_emplace(set);
      if (fresh) at->second = add_set(labels_in(clear_.sets[set].values, ports), ports);
      made.sets.push_back(at->second);
    }
    return made;
  }

  struct List {
    Values values;
    std::optional<uint32_t> set;
  };

  // Rules with the same list share one set.
  const List& list_of(const Values& values, bool ports) {
    std::string key(ports ? "p" : "a");
    for (auto [first, last] : values.numbers)
      fmt::format_to(std::back_inserter(key), "{:x}-{:x},", first, last);
    for (auto [first, last] : values.ipv6) fmt::format_to(std::back_inserter(key), "{:x}:{:x},", first, last);
    auto [at, fresh] = lists_.try_emplace(std::move(key));
    if (fresh) {
      at->second.values = labels_in(values, ports);
      if (at->second.values.size() > kLongestInline)
        at->second.set = add_set(std::exchange(at->second.values, {}), ports);
    }
    return at->second;
  }

  uint32_t add_set(Values values, bool ports) {
    items_ += values.size();
    if (items_ > kMostItems) {
      throw Error(
          fmt::format("the encrypted rules would have more than {} labels in their sets", kMostItems));
    }
    out_.sets.push_back({fmt::format("s{}", out_.sets.size()), !ports, std::move(values)});
    return out_.sets.size() - 1;
  }

  Values labels_in(const Values& values, bool ports) const {
    if (ports && values.numbers == Numbers{{0, UINT16_MAX}}) return values;
    Values labels;
    auto collect = [&]<class Number>(const IntervalMap<Number>& map, const Ranges<Number>& ranges,
                                     Space space) {
      if (space != kPortSpace && ranges == Ranges<Number>{{0, ~Number{0}}}) {
        return labels.ipv6.push_back(addresses_of_version(space == kIpv6Space));
      }
      for (auto [first, last] : ranges) {
        for (size_t at = map.place(first); at < map.starts.size() && map.starts[at] <= last; at++) {
          add_label(labels, space, map.values[at]);
        }
      }
    };
    collect(ports ? map_.ports : map_.ipv4, values.numbers, ports ? kPortSpace : kIpv4Space);
    collect(map_.ipv6, values.ipv6, kIpv6Space);
    tidy(labels.numbers);
    tidy(labels.ipv6);
    return labels;
  }

  const Policy& clear_;
  const LabelMap& map_;
  Policy& out_;
  uint32_t first_chain_ = 0;
  size_t items_ = 0;
  std::map<std::string, List> lists_;
  std::map<uint32_t, uint32_t> named_;
};

// A set of address labels and one of port labels, and the rules that look for them in a packet.
class LabelSets {
 public:
  // Those in the book that `map` does not use.
  LabelSets(const LabelBook& book, const LabelMap& map, Policy& out) {
    Values values[2];
    for (Space space : {kIpv4Space, kIpv6Space, kPortSpace}) {
      for (uint32_t label : book.others(map, space))
        add_label(values[space == kPortSpace ? 1 : 0], space, label);
    }
    for (size_t kind = 0; kind < 2; kind++) {
      if (values[kind].size() == 0) continue;
      tidy(values[kind].numbers);
      tidy(values[kind].ipv6);
      sets_[kind].push_back(out.sets.size());
      out.sets.push_back({fmt::format("retired{}", out.sets.size()), kind == 0, std::move(values[kind])});
    }
  }

  bool empty() const { return sets_[0].empty() && sets_[1].empty(); }

  void if_any(Action action, std::vector<Rule>& rules) const {
    for (Field field : {kSource, kDestination, kSourcePort, kDestinationPort}) {
      if (sets_[is_port(field) ? 1 : 0].empty()) continue;
      rules.push_back(rule_of(action, {match(field, false)}));
      if (is_port(field)) rules.back().matches.insert(rules.back().matches.begin(), ported(false));
    }
  }

  void if_none(Action action, std::vector<Rule>& rules) const {
    rules.push_back(rule_of(action, {ported(true), match(kSource, true), match(kDestination, true)}));
    rules.push_back(rule_of(action, {ported(false), match(kSource, true), match(kDestination, true),
                                     match(kSourcePort, true), match(kDestinationPort, true)}));
  }

 private:
  static Match ported(bool negated) {
    return match_of(kProtocol, {{ip::kTcp, ip::kTcp}, {ip::kUdp, ip::kUdp}}, negated);
  }
  Match match(Field field, bool negated) const {
    return {field, negated, ~0U, {}, sets_[is_port(field) ? 1 : 0]};
  }

  std::vector<uint32_t> sets_[2];  // each with one place, or none
};

}  // namespace

void check_policy(const Policy& clear, Revealed revealed, const std::string& source) {
  for (const Chain& chain : clear.chains) {
    for (const Rule& rule : chain.rules) {
      if (const char* fault = fault_of(clear, rule, revealed)) {
        throw Error(
            fmt::format("{}:{}: this rule cannot be honoured on ciphertext: {}", source, rule.line, fault));
      }
    }
  }
}

Policy encrypt_policy(const Policy& clear, LabelBook& book) {
  Policy out;
  out.every_packet = clear.every_packet;
  out.pickup = clear.pickup;
  LabelMap map = book.label(clear);
  LabelSets retired(book, map, out);
  std::vector<Rule> head;
  retired.if_any(Action::kAccept, head);
  Translation(clear, map, out).run(head);
  if (retired.empty()) return out;

  out.keep_connections = true;
  const Rule pinned = rule_of(Action::kAccept, {match_of(kState, {{kEstablished, kRelated}})});
  Chain guard{"retired", true, true, {pinned}};
  if (book.previous()) {
    Policy previous = book.previous_policy();
    LabelMap old_map = book.label(previous);
    // Neither version could judge labels from both.
    retired.if_none(Action::kAccept, guard.rules);
    LabelSets(book, old_map, out).if_any(Action::kDrop, guard.rules);
    head = {pinned};
    retired.if_none(Action::kAccept, head);
    if (!previous.every_packet)
      head.push_back(rule_of(Action::kDrop, {match_of(kState, {{kInvalid, kInvalid}})}));
    Translation(previous, old_map, out).run(head);
  } else {
    retired.if_any(Action::kDrop, guard.rules);
  }
  out.chains.push_back(std::move(guard));
  return out;
}

}  // namespace flowkeel::privacy
