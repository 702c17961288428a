// Firewall policy, and Flowkeel's own rule file format.
#pragma once

#include <flowkeel/net/flow.hh>

#include <vector>

namespace flowkeel {

struct Rule {
  struct End {
    Prefix prefix;
    PortRange ports;
  };

  bool accept = false;
  std::optional<Direction> direction;
  std::optional<uint8_t> protocol;
  End from;
  End to;

  bool matches(Direction way, const FlowKey& key) const;
};

struct RuleError {
  size_t line;
  std::string cause;
};

class Rules {
 public:
  static constexpr size_t kLargestFile = 1 << 20;
  static constexpr size_t kMostRules = 10'000;

  // Adds the rules in `text`, or, on an error, none.
  std::optional<RuleError> parse(std::string_view text);
  // The first rule that matches decides. With none, the packet is dropped.
  bool accepts(Direction direction, const FlowKey& key) const;
  size_t size() const { return rules_.size(); }

 private:
  std::vector<Rule> rules_;
};

}  // namespace flowkeel
