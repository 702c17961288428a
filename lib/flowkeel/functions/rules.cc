#include <flowkeel/functions/rules.hh>

#include <algorithm>
#include <stdexcept>

namespace flowkeel {
namespace {

// Reads one line:  accept|drop [outbound|inbound] [PROTOCOL] [from END] [to END]
class RuleParser {
 public:
  explicit RuleParser(std::string_view line) : rest_(line.substr(0, line.find('#'))) { advance(); }

  bool blank() const { return word_.empty(); }

  Rule parse() {
    Rule rule;
    rule.accept = take("accept");
    if (!rule.accept && !take("drop")) fail("'accept' or 'drop'");
    if (take("outbound")) {
      rule.direction = Direction::kForward;
    } else if (take("inbound")) {
      rule.direction = Direction::kReverse;
    }
    rule.protocol = protocol();
    if (take("from")) rule.from = end(rule);
    if (take("to")) rule.to = end(rule);
    if (!blank())
      fail("the end of the rule, which reads: accept|drop [outbound|inbound] [PROTOCOL] [from ...] [to ...]");
    return rule;
  }

 private:
  static constexpr std::string_view kSpace = " \t\r\f\v";

  void advance() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(kSpace), rest_.size()));
    word_ = rest_.substr(0, rest_.find_first_of(kSpace));
    rest_.remove_prefix(word_.size());
  }

  bool take(std::string_view keyword) {
    auto same = [](char typed, char wanted) {
      return std::tolower(static_cast<unsigned char>(typed)) == wanted;
    };
    if (!std::equal(word_.begin(), word_.end(), keyword.begin(), keyword.end(), same)) return false;
    advance();
    return true;
  }

  template <class T>
  T take_value(const std::optional<T>& value, const char* expected) {
    if (!value) fail(expected);
    advance();
    return *value;
  }

  [[noreturn]] void fail(const std::string& expected) const {
    std::string found;
    for (char c : word_.substr(0, 60)) found += c >= ' ' && c <= '~' ? c : '?';
    throw std::invalid_argument("found " + (blank() ? "nothing" : "'" + found + "'") + ", expected " +
                                expected);
  }

  std::optional<uint8_t> protocol() {
    for (uint8_t number : {ip::kTcp, ip::kUdp, ip::kIcmp}) {
      if (take(protocol_name(number))) return number;
    }
    if (!take("protocol")) return std::nullopt;
    return take_value(parse_number(word_, 255), "a protocol number from 0 to 255");
  }

  Prefix prefix() {
    std::optional<Prefix> prefix = parse_prefix(word_);
    // An interface's address is often pasted with its length, when only that host is meant.
    if (prefix && (prefix->address.raw & ~prefix->mask()) != 0) {
      fail("the host " + to_string(prefix->address) + " or the network " +
           to_string(Ipv4{prefix->address.raw & prefix->mask()}) + "/" + std::to_string(prefix->length));
    }
    return take_value(prefix, "'any', an IPv4 address or a prefix");
  }

  Rule::End end(const Rule& rule) {
    Rule::End end;
    bool has_port = take("port");
    if (!has_port) {
      if (!take("any")) end.prefix = prefix();
      has_port = take("port");
    }
    if (!has_port) return end;
    if (rule.protocol != ip::kTcp && rule.protocol != ip::kUdp) {
      throw std::invalid_argument("a rule with a port must say 'tcp' or 'udp'");
    }
    end.ports = take_value(parse_ports(word_), "a port or a range such as 1024-65535");
    return end;
  }

  std::string_view rest_;
  std::string_view word_;
};

}  // namespace

bool Rule::matches(Direction way, const FlowKey& key) const {
  return direction.value_or(way) == way && protocol.value_or(key.protocol()) == key.protocol() &&
         from.prefix.contains(key.source()) && from.ports.contains(key.source_port().value()) &&
         to.prefix.contains(key.destination()) && to.ports.contains(key.destination_port().value());
}

std::optional<RuleError> Rules::parse(std::string_view text) {
  if (text.size() > kLargestFile) return RuleError{1, "a rule file may have at most 1 MiB"};
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return RuleError{1, "the file is UTF-16; save it as UTF-8"};
  }
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::vector<Rule> all = rules_;
  for (size_t number = 1; !text.empty(); number++) {
    std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
    RuleParser parser(line);
    if (parser.blank()) continue;
    if (all.size() == kMostRules) return RuleError{number, "a firewall may have at most 10000 rules"};
    try {
      all.push_back(parser.parse());
    } catch (const std::invalid_argument& error) {
      return RuleError{number, error.what()};
    }
  }
  // A failed export leaves an empty file, which would cut off all traffic without a word.
  if (all.empty()) return RuleError{1, "there are no rules; to let nothing pass, write 'drop'"};
  rules_ = std::move(all);
  return std::nullopt;
}

bool Rules::accepts(Direction direction, const FlowKey& key) const {
  for (const Rule& rule : rules_) {
    if (rule.matches(direction, key)) return rule.accept;
  }
  return false;
}

}  // namespace flowkeel
