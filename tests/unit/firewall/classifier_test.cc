// The compiled policy against interpreters that try every rule in turn.
#include "tests/support/firewall_rig.hh"
#include "tests/support/random.hh"

#include <fmt/format.h>

#include <fstream>
#include <sstream>

namespace flowkeel::test {
namespace {

using policy::Action;
using Path = std::vector<uint32_t>;

struct Sample {
  policy::Facts facts;
  std::array<Ipv6::Number, 2> ipv6{};  // by field
};

// Every limit with an even number of packets is met.
class Interpreter {
 public:
  explicit Interpreter(const policy::Policy& policy) : policy_(policy) {
    for (const policy::Chain& chain : policy.chains) firsts_.push_back(firsts_.back() + chain.rules.size());
  }

  Action judge(const Sample& sample, Path& path) {
    sample_ = sample;
    uint32_t fallback = firsts_.back();
    for (uint32_t chain = 0; chain < policy_.chains.size(); chain++) {
      if (!policy_.chains[chain].is_stage) continue;
      Action action = run(chain, path);
      if (action == Action::kReturn) {
        path.push_back(fallback);
        action = policy_.chains[chain].accepts ? Action::kAccept : Action::kDrop;
      }
      if (action != Action::kAccept) return action;
      fallback++;
    }
    return Action::kAccept;
  }

 private:
  bool holds(const policy::Match& match) const {
    bool six = sample_.facts.of[policy::kVersion] == 1;
    if (match.field == policy::kNextHeader && !six) return false;
    auto among = [&](const policy::Values& values) {
      auto any = [](const auto& ranges, auto value) {
        for (const auto& range : ranges) {
          if (range.first <= value && value <= range.last) return true;
        }
        return false;
      };
      return six && is_address(match.field) ? any(values.ipv6, sample_.ipv6[match.field])
                                            : any(values.numbers, sample_.facts.of[match.field] & match.mask);
    };
    bool found = among(match.values);
    for (uint32_t set : match.sets) found = found || among(policy_.sets[set].values);
    return found != match.negated;
  }

  Action run(uint32_t chain, Path& path) {
    uint32_t number = firsts_[chain];
    for (const policy::Rule& rule : policy_.chains[chain].rules) {
      bool matches = true;
      for (const policy::Match& match : rule.matches) matches = matches && holds(match);
      for (const policy::Limit& limit : rule.limits)
        matches = matches && (limit.packets % 2 == 0) != limit.over;
      number++;
      if (!matches) continue;
      path.push_back(number - 1);
      uint32_t& mark = sample_.facts.of[policy::kMark];
      if (rule.action == Action::kMark) mark = (mark & ~rule.mark_mask) ^ rule.mark;
      if (rule.action == Action::kMark || rule.action == Action::kCount) continue;
      if (rule.action == Action::kGoto) return run(rule.target, path);
      if (rule.action != Action::kJump) return rule.action;
      if (Action action = run(rule.target, path); action != Action::kReturn) return action;
    }
    return Action::kReturn;
  }

  const policy::Policy& policy_;
  std::vector<uint32_t> firsts_ = {0};
  Sample sample_;
};

Action run_compiled(const policy::Program& program, Sample sample, Path& path) {
  struct {
    const policy::Program& program;
    Path& path;
    void took(uint32_t step) { path.push_back(step); }
    bool within(uint32_t limit, Action) const { return program.limits()[limit].packets % 2 == 0; }
  } witness{program, path};
  for (policy::Field field : {policy::kSource, policy::kDestination}) {
    if (sample.facts.of[policy::kVersion] == 1)
      sample.facts.of[field] = program.classifier(true).rank(sample.ipv6[field]);
  }
  return program.judge(sample.facts, witness).action;
}

// Rules and packets from a small world, so that they often meet, and often at an edge.
class World : public Random {
 public:
  using Random::Random;

  std::string policy_text(uint32_t rules) {
    std::string text = "set none\nset ports " + list([&] { return range(port(), port()); }) + "\n";
    text += "set few " + list([&] { return hosts(); }) + "\n";
    for (uint32_t i = 0; i < 1100; i++) text += fmt::format("set many 198.18.{}.{}\n", i / 64, i % 64 * 4);
    for (uint32_t chain = 0; chain < 5; chain++) {
      text += chain < 2 ? fmt::format("stage s{} default {}\n", chain, pick({"accept", "accept", "drop"}))
                        : fmt::format("chain c{}\n", chain);
      for (uint32_t count = below(rules); count > 0; count--) text += rule(chain, rules > 50) + "\n";
    }
    return text;
  }

  Sample sample() {
    using namespace policy;
    Sample sample;
    auto& of = sample.facts.of;
    for (Field field : {kDirection, kState, kFlags, kWay, kVersion}) of[field] = below(kMostOf[field] + 1);
    for (Field field : {kVlan, kLength, kTtl, kDscp, kNextHeader}) of[field] = below(8);
    for (Field field : {kSource, kDestination}) of[field] = host4(), sample.ipv6[field] = host6();
    of[kProtocol] = pick({6, 6, 17, 1, 58, 47});
    of[kSourcePort] = port();
    of[kDestinationPort] = port();
    of[kIcmpType] = below(4) << 8 | below(3);
    return sample;
  }

 private:
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  uint32_t host4() { return below(50) == 0 ? 0 - below(2) : 0xc6120000 + below(4096); }
  Ipv6::Number host6() {
    if (below(50) == 0) return Ipv6::Number{0} - below(2);
    return Ipv6::Number{0xfd} << 120 | Ipv6::Number{below(4)} << 64 | below(256);
  }
  uint32_t port() { return pick({0U, 240U, 65504U}) + below(32); }
  static std::string range(uint32_t one, uint32_t other) {
    return fmt::format("{}-{}", std::min(one, other), std::max(one, other));
  }

  template <class Address, class Number>
  std::string hosts_near(Number host, Number other, unsigned free) {
    if (below(8) == 0)
      return to_string(Address::of(std::min(host, other))) + "-" +
             to_string(Address::of(std::max(host, other)));
    return fmt::format("{}/{}", to_string(Address::of(host >> free << free)), 8 * sizeof host - free);
  }
  std::string hosts() {
    return below(3) != 0 ? hosts_near<Ipv4>(host4(), host4(), below(12))
                         : hosts_near<Ipv6>(host6(), host6(), pick({0, 2, 4, 6, 64}));
  }

  template <class Item>
  std::string list(Item item) {
    std::string text = item();
    while (below(4) == 0) text += "," + item();
    return text;
  }
  template <class Item>
  std::string maybe(uint32_t one_in, const char* keyword, Item item) {
    return below(one_in) != 0 ? ""
                              : fmt::format(" {} {}{}", keyword, below(8) == 0 ? "not " : "", list(item));
  }

  std::string rule(uint32_t chain, bool narrow) {
    std::string text =
        pick({"accept", "accept", "drop", "reject", "count", "count", "count", "count", "return"});
    if (below(8) == 0) text = fmt::format("mark {}/{}", below(4), below(4));
    if (below(6) == 0 && chain < 4)
      text = fmt::format("{} c{}", pick({"jump", "jump", "goto"}), std::max(chain + 1, 2 + below(3)));
    auto host_item = [&] { return below(10) == 0 ? pick({"@none", "@few", "@many"}) : hosts(); };
    auto port_item = [&] {
      return below(10) == 0 ? "@ports" : below(3) == 0 ? range(port(), port()) : std::to_string(port());
    };
    auto small = [&] { return range(below(8), below(8)); };
    for (const char* end : {"from", "to"})
      text += maybe(narrow && below(4) != 0 ? 1 : 3, end, host_item) + maybe(20, end, host_item);
    uint32_t kind = below(6);
    if (kind < 3)
      text += pick({" tcp", " udp", " protocol 6,17"}) + maybe(4, "from port", port_item) +
              maybe(2, "to port", port_item);
    if (kind == 3)
      text += " tcp" + maybe(1, "flags", [&] { return fmt::format("{}/{}", below(4), below(32) | 3); });
    if (kind == 4)
      text += " protocol 1,58" + maybe(2, "type", [&] {
                return below(2) == 0 ? small() : fmt::format("{}/{}", below(4), below(3));
              });
    if (below(3) == 0)
      text += pick({" inbound", " outbound", " ipv4", " ipv6", " original", " reply", " protocol not 6"});
    if (below(8) == 0) text += fmt::format(" marked {}{}/{}", pick({"", "not "}), below(2), below(4));
    if (below(12) == 0) text += fmt::format(" limit {}{}/hour", pick({"", "over "}), 1 + below(2));
    text += maybe(5, "state", [&] {
      return std::string(pick({"new", "established", "related", "invalid", "untracked"}));
    });
    return text + maybe(4, pick({"vlan", "length", "ttl", "dscp", "next-header"}), small);
  }
};

TEST(Classifier, RandomPoliciesTakeTheStepsThatAnInterpreterDoes) {
  size_t steps = 0;
  std::map<Action, int> verdicts;
  for (uint64_t seed = 1; seed <= 60; seed++) {
    World world(seed);
    policy::Policy policy = policy::read_policy(world.policy_text(seed % 4 == 0 ? 300 : 25), "random");
    // Compiled from its own printed form, which must therefore mean the same.
    policy::Policy reread = policy::read_policy(to_text(policy), "printed");
    ASSERT_EQ(to_text(reread), to_text(policy)) << seed;
    policy::Program program(reread);
    Interpreter interpreter(policy);
    for (int round = 0; round < 500; round++) {
      Sample sample = world.sample();
      Path expected, path;
      Action action = interpreter.judge(sample, expected);
      ASSERT_EQ(run_compiled(program, sample, path), action) << seed << " " << round;
      ASSERT_EQ(path, expected) << seed << " " << round;
      steps += path.size();
      verdicts[action]++;
    }
  }
  EXPECT_GT(steps, 60'000);
  for (Action action : {Action::kAccept, Action::kDrop, Action::kReject}) EXPECT_GT(verdicts[action], 2000);
}

// No one field tells these rules apart.
TEST(Classifier, AGridOfRulesIsNotScanned) {
  for (bool six : {false, true}) {
    std::string text;
    for (int rule = 0; rule < 8000; rule++) {
      text += fmt::format("accept tcp from {0}{1} to {0}{2} port {3}\n", six ? "fd00::" : "198.18.0.",
                          rule % 20, rule / 20 % 20, rule / 400);
    }
    policy::Classifier classifier(policy::read_policy(text, "grid"), six);
    auto host = [&](uint32_t last) {
      return six ? classifier.rank(parse_ipv6("fd00::" + std::to_string(last))->value()) : 0xc6120000 + last;
    };
    for (uint32_t rule = 0; rule < 8000; rule += 7) {
      policy::Facts facts{{host(rule % 20), host(rule / 20 % 20), 0, rule / 400, ip::kTcp}};
      uint64_t tried = 0;
      ASSERT_EQ(classifier.find(0, 0, facts, tried), rule);
      ASSERT_LE(tried, 10);
    }
    EXPECT_LT(classifier.memory(), 8000 * 200);
  }
}

// A line of a ClassBench file, read with none of the library's code.
struct Filter {
  explicit Filter(const std::string& line) {
    std::istringstream in(line);
    char mark = 0;
    in >> mark;
    for (int end : {0, 1}) {
      uint32_t address = 0, part = 0, length = 0;
      for (int i = 0; i < 4 && in >> part >> mark; i++) address = address << 8 | part;
      in >> length;
      low[end] = address;
      high[end] = address | (length == 32 ? 0 : ~0U >> length);
    }
    in >> low[2] >> mark >> high[2] >> low[3] >> mark >> high[3];
    in >> std::hex >> protocol >> mark >> protocol_mask >> flags >> mark >> flags_mask;
  }

  bool matches(const uint32_t* fields, uint32_t its_protocol, uint32_t its_flags) const {
    for (int i = 0; i < 4; i++) {
      if (fields[i] < low[i] || fields[i] > high[i]) return false;
    }
    return (its_protocol & protocol_mask) == protocol && (its_flags & flags_mask) == flags;
  }

  uint32_t low[4], high[4], protocol = 0, protocol_mask = 0, flags = 0, flags_mask = 0;
};

struct ClassBench : testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, ClassBench, testing::Values("acl1_1k", "acl1_10k", "fw1_1k", "fw1_10k"),
                         [](const auto& info) { return info.param; });

TEST_P(ClassBench, FindsTheRuleThatALinearSearchDoesInAFewSteps) {
  const char* folder = std::getenv("FLOWKEEL_RULE_FILES");
  std::string path =
      fmt::format("{}/classbench-{}.txt", folder != nullptr ? folder : "../shared/data/firewall", GetParam());
  std::ifstream file(path);
  if (!file) GTEST_SKIP() << path << " is absent; set FLOWKEEL_RULE_FILES to the folder of sample rule files";
  std::string text;
  std::vector<Filter> filters;
  for (std::string line; std::getline(file, line); text += line + "\n") filters.emplace_back(line);
  policy::Classifier classifier(policy::read_policy(text, path), false);

  constexpr int kRounds = 4000;
  Random random(7);
  uint64_t tried = 0;
  std::set<uint32_t> found;
  for (int round = 0; round < kRounds; round++) {
    const Filter& aim = filters[random.below(filters.size())];
    uint32_t protocol = aim.protocol_mask != 0 ? aim.protocol : std::array{1, 6, 17, 50}[random.below(4)];
    uint32_t flags = random.below(8) == 0 ? random.below(256) << 8 : aim.flags;
    if (protocol != ip::kTcp && protocol != ip::kIcmp) flags = 0;
    policy::Facts facts;
    for (int i = 0; i < (protocol == ip::kTcp || protocol == ip::kUdp ? 4 : 2); i++) {
      uint32_t inside = aim.low[i] + random.below(uint64_t{aim.high[i]} - aim.low[i] + 1);
      uint32_t edge = std::array{aim.low[i], aim.high[i], aim.low[i] - 1, aim.high[i] + 1}[random.below(4)];
      facts.of[i] = (random.below(4) == 0 ? edge : inside) & policy::kMostOf[i];
    }
    facts.of[policy::kProtocol] = protocol;
    facts.of[policy::kFlags] = flags >> 8;
    facts.of[policy::kIcmpType] = flags;
    uint32_t expected = 0;
    while (expected < filters.size() && !filters[expected].matches(facts.of.data(), protocol, flags))
      expected++;
    if (expected == filters.size()) expected = policy::Classifier::kNoRule;
    ASSERT_EQ(classifier.find(0, 0, facts, tried), expected) << round;
    found.insert(expected);
  }
  EXPECT_GT(found.size(), 500);
  EXPECT_LT(tried / kRounds, 25);
  EXPECT_LT(classifier.memory(), filters.size() * 300);
}

}  // namespace
}  // namespace flowkeel::test
