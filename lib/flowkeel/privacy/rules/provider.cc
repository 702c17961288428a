#include <flowkeel/policy/words.hh>
#include <flowkeel/privacy/rules/provider.hh>

#include <fmt/format.h>

namespace flowkeel::privacy {
namespace {

using namespace policy;

std::string nft_items(const Values& values) {
  std::vector<std::string> items;
  for (auto [first, last] : values.numbers) {
    items.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  for (auto [first, last] : values.ipv6) {
    std::string from = to_string(Ipv6::of(first));
    bool one_label = first >> 96 == last >> 96;
    items.push_back(one_label ? from + "/32" : from + "-" + to_string(Ipv6::of(last)));
  }
  return fmt::format("{{ {} }}", fmt::join(items, ", "));
}

// Connections take turns among `targets`.
void spread(std::string& text, const std::string& matches, const std::vector<std::string>& targets) {
  for (size_t left = targets.size(); left > 0; left--) {
    std::string turn = left > 1 ? fmt::format(" numgen inc mod {} 0", left) : "";
    text += fmt::format("    {}{} {}\n", matches, turn, targets[targets.size() - left]);
  }
}

class NftWriter {
 public:
  NftWriter(const Policy& policy, const std::string& inside, const std::string& source)
      : policy_(policy), inside_(inside), source_(source) {}

  std::string write(const NamedRewrites& rewrites) {
    std::string chains = first_chain();
    int priority = 0;
    for (const Chain& chain : policy_.chains) {
      chains += fmt::format("  chain {} {{\n", chain.name);
      if (chain.is_stage) {
        chains += fmt::format("    type filter hook forward priority {}; policy {};\n", ++priority,
                              chain.accepts ? "accept" : "drop");
        if (!policy_.every_packet) chains += "    ct state established,related accept\n";
      }
      for (const Rule& rule : chain.rules) chains += rule_text(rule);
      chains += "  }\n";
    }
    std::string note = policy_.pickup || !policy_.every_packet
                           ? ""
                           : "# These rules expect the sysctl net.netfilter.nf_conntrack_tcp_loose=0.\n";
    return note + "table ip6 flowkeel\ndelete table ip6 flowkeel\ntable ip6 flowkeel {\n" + sets_ + chains +
           nat_chains(rewrites) + "}\n";
  }

 private:
  // It always names conntrack, which must know connections before an update pins them.
  std::string first_chain() const {
    std::string text = "  chain first {\n    type filter hook forward priority 0; policy accept;\n";
    text += policy_.every_packet ? "    ct state invalid counter\n" : "    ct state invalid counter drop\n";
    if (!policy_.every_packet && !policy_.pickup) {
      text += "    ct state new meta l4proto tcp tcp flags & (syn | ack) != syn counter drop\n";
    }
    return text + "    meta mark set 0\n  }\n";
  }

  // A rule can name only one set, so each combination of them is a set too.
  std::string set_text(const Match& match) {
    Values values = match.values;
    if (match.sets.empty()) return values.size() == 0 ? "" : nft_items(values);
    auto [at, fresh] =
        unions_.try_emplace(fmt::format("{} {}", fmt::join(match.sets, ","), nft_items(values)));
    if (!fresh) return at->second;
    for (uint32_t set : match.sets) {
      std::ranges::copy(policy_.sets[set].values.numbers, std::back_inserter(values.numbers));
      std::ranges::copy(policy_.sets[set].values.ipv6, std::back_inserter(values.ipv6));
    }
    if (values.size() == 0) return "";
    tidy(values.numbers);
    tidy(values.ipv6);
    sets_ +=
        fmt::format("  set s{} {{\n    type {}; flags interval;\n    elements = {}\n  }}\n", unions_.size(),
                    is_address(match.field) ? "ipv6_addr" : "inet_service", nft_items(values));
    return at->second = fmt::format("@s{}", unions_.size());
  }

  // Empty if it always holds, and nothing if it never does.
  std::optional<std::string> match_text(const Match& match) {
    Field field = match.field;
    const char* sign = match.negated ? "!= " : "";
    if (field == kMark) {
      return fmt::format("meta mark & {:#x} {}{:#x} ", match.mask, sign, match.values.numbers.at(0).first);
    }
    if (is_address(field) || is_port(field)) {
      constexpr const char* kWords[] = {"ip6 saddr", "ip6 daddr", "th sport", "th dport"};
      std::string set = set_text(match);
      if (!set.empty()) return fmt::format("{} {}{} ", kWords[field], sign, set);
      return match.negated ? std::optional("") : std::nullopt;
    }
    Ranges<uint32_t> numbers = numbers_of(policy_, match);
    if (numbers.empty()) return std::nullopt;
    if (numbers == Ranges<uint32_t>{{0, kMostOf[field]}}) return "";
    if (field == kDirection)
      return fmt::format("iifname {}\"{}\" ", numbers[0].first == 0 ? "" : "!= ", inside_);
    if (field == kWay)
      return numbers[0].first == kOriginal ? "ct direction original " : "ct direction reply ";
    if (field == kState) {
      std::vector<std::string_view> states;
      for (uint32_t state = 0; state <= kMostOf[kState]; state++) {
        if (contains(numbers, state)) states.push_back(kStandingWords[state]);
      }
      return fmt::format("ct state {} ", fmt::join(states, ","));
    }
    static const std::map<Field, const char*> kSelectors = {{kProtocol, "meta l4proto"},
                                                            {kFlags, "@th,104,8"},
                                                            {kIcmpType, "@th,0,16"},
                                                            {kTtl, "ip6 hoplimit"},
                                                            {kDscp, "ip6 dscp"}};
    return fmt::format("{} {} ", kSelectors.at(field), nft_items({numbers, {}}));
  }

  std::string rule_text(const Rule& rule) {
    if (rule.timeout != 0) {
      throw Error(
          fmt::format("{}:{}: a rule's 'timeout' cannot be written for nftables", source_, rule.line));
    }
    std::string text = "    ";
    for (const Match& match : rule.matches) {
      auto words = match_text(match);
      if (!words) return "";
      text += *words;
    }
    for (const Limit& limit : rule.limits) {
      text +=
          fmt::format("limit rate {}{}/{} burst {} packets ", limit.over ? "over " : "", limit.packets,
                      kUnitWords[std::ranges::find(kUnitSeconds, limit.seconds) - kUnitSeconds], limit.burst);
    }
    text += "counter";
    if (rule.action == Action::kMark) {
      text += fmt::format(" meta mark set meta mark & {:#x} ^ {:#x}", ~rule.mark_mask, rule.mark);
    } else if (rule.action != Action::kCount) {
      text.append(" ").append(kActionWords[static_cast<size_t>(rule.action)]);
    }
    if (rule.action == Action::kReject) text += " with icmpv6 type admin-prohibited";
    if (rule.action == Action::kJump || rule.action == Action::kGoto)
      text += " " + policy_.chains[rule.target].name;
    return text + "\n";
  }

  std::string nat_chains(const NamedRewrites& rewrites) const {
    if (rewrites.pool.empty() && rewrites.services.empty()) return "";
    std::string text = "  chain services {\n    type nat hook prerouting priority dstnat;\n";
    for (const auto& [index, front, backends, is_forward] : rewrites.services) {
      std::vector<std::string> targets;
      targets.reserve(backends.size());
      for (const Endpoint& backend : backends)
        targets.push_back("dnat to " + to_string(backend.address, backend.port));
      // A hairpin goes out, and the gateway sends it in again.
      std::string way = is_forward ? fmt::format("iifname != \"{}\" ", inside_) : "";
      spread(text,
             fmt::format("{}ip6 daddr {} {} dport {}", way, to_string(front.address),
                         protocol_name(front.protocol), front.port.value()),
             targets);
    }
    text += "  }\n  chain pool {\n    type nat hook postrouting priority srcnat;\n";
    for (bool ipv6 : {false, true}) {
      std::vector<std::string> ported;
      std::vector<std::string> bare;
      for (const Ipv6& name : rewrites.pool) {
        if (label_of(name) != pool_label(ipv6)) continue;
        ported.push_back(fmt::format("snat to [{}]:1024-65535 random", to_string(name)));
        bare.push_back("snat to " + to_string(name));
      }
      auto from = fmt::format("iifname \"{}\" ip6 saddr {}/9", inside_,
                              to_string(Ipv6::of(first_address(pool_label(ipv6)))));
      spread(text, from + " meta l4proto { tcp, udp }", ported);
      spread(text, from, bare);
    }
    return text + "  }\n";
  }

  const Policy& policy_;
  const std::string& inside_;
  const std::string& source_;
  std::string sets_;
  std::map<std::string, std::string> unions_;
};

}  // namespace

std::string to_json(const NamedRewrites& rewrites, const LabelBook& book) {
  auto list = [](const auto& items, auto text_of) {
    std::string text;
    for (const auto& item : items) text += (text.empty() ? "" : ", ") + text_of(item);
    return "[" + text + "]";
  };
  auto address = [](const Ipv6& name) { return '"' + to_string(name) + '"'; };
  auto endpoint = [](const Endpoint& end) { return '"' + to_string(end.address, end.port) + '"'; };
  auto service = [&](const NamedRewrites::Named& named) {
    return fmt::format(R"({{"index": {}, "protocol": "{}", "front": {}, "backends": {}}})", named.index,
                       protocol_name(named.front.protocol), endpoint(named.front),
                       list(named.backends, endpoint));
  };
  return fmt::format(R"({{"version": {}, "staged": {}, "pool": {}, "services": {}}})", book.version(),
                     book.previous().has_value(), list(rewrites.pool, address),
                     list(rewrites.services, service));
}

std::string to_rule_file(const Policy& policy, const NamedRewrites& rewrites) {
  std::string text;
  for (const Ipv6& name : rewrites.pool) text += fmt::format("# pool {}\n", to_string(name));
  for (const auto& [index, front, backends, is_forward] : rewrites.services) {
    text +=
        fmt::format("# service {} {}", protocol_name(front.protocol), to_string(front.address, front.port));
    for (const Endpoint& backend : backends) text += " " + to_string(backend.address, backend.port);
    text += "\n";
  }
  return text + to_text(policy);
}

std::string to_nftables(const Policy& policy, const NamedRewrites& rewrites, const std::string& inside,
                        const std::string& source) {
  auto plain = [](char c) {
    return std::isalnum(static_cast<uint8_t>(c)) != 0 || c == '_' || c == '.' || c == '-';
  };
  if (inside.empty() || inside.size() > 15 || !std::ranges::all_of(inside, plain)) {
    throw Error("an interface's name must be 1 to 15 letters, digits, '_', '.' and '-'");
  }
  return NftWriter(policy, inside, source).write(rewrites);
}

}  // namespace flowkeel::privacy
