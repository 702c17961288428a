#include <flowkeel/policy/reader.hh>
#include <flowkeel/policy/words.hh>

namespace flowkeel::policy {
namespace {

// Chains that each jump twice to the next would keep one packet for years.
constexpr uint64_t kMostSteps = 10'000'000;

std::string_view first_word(std::string_view text) {
  while (!text.empty()) {
    if (Words words(take_line(text), "#;"); !words.done()) return words.peek();
  }
  return {};
}

const char* foreign_format(std::string_view word) {
  constexpr std::string_view kNftables[] = {"table", "flush",  "define", "include",
                                            "add",   "create", "destroy"};
  constexpr std::string_view kIptables[] = {"-a", "-p", "-n"};
  if (word.starts_with('*') || find_word(word, kIptables)) return "iptables";
  return word.starts_with('{') || find_word(word, kNftables) ? "nftables" : nullptr;
}

bool starts_as_address(std::string_view word) {
  return !word.empty() && ((word[0] >= '0' && word[0] <= '9') || word.find(':') != word.npos);
}

}  // namespace

std::string Reader::place() const { return source_ + (numbered_ ? ":" + std::to_string(line_) : "") + ": "; }

void Reader::start(std::string_view& text, const std::string& source) {
  source_ = source;
  numbered_ = true;
  line_ = 1;
  if (text.size() > kLargestFile) throw Error(place() + "a rule file may have at most 64 MiB");
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw Error(place() + "the file is UTF-16; save it as UTF-8");
  }
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
}

template <class Read>
void Reader::for_each_line(std::string_view text, std::string_view comments, Read read) {
  try {
    for (line_ = 1; !text.empty(); line_++) {
      if (Words words(take_line(text), comments); !words.done()) read(words);
    }
  } catch (const Fault& fault) {
    throw Error(place() + fault.what());
  }
  line_ = 1;
}

void Reader::count_items(size_t count) {
  items_ += count;
  if (items_ > kMostItems) throw Fault("a policy's lists and sets may have at most 4000000 items");
}

void Reader::add_rule(Rule rule) {
  if (++rules_ > kMostRules) throw Fault("a firewall may have at most 250000 rules");
  if (policy_.chains.empty()) policy_.chains.push_back({"", true, false, {}});
  rule.line = numbered_ ? line_ : 0;
  policy_.chains.back().rules.push_back(std::move(rule));
}

uint32_t Reader::open_set(std::string_view name) {
  if (!is_name(name)) expected(name, "a set's name, of letters, digits, '_', '.' and '-'");
  auto [at, added] = sets_.emplace(name, policy_.sets.size());
  if (added) {
    count_items(1);
    policy_.sets.push_back({at->first, false, {}});
    used_sets_.push_back(false);
  }
  if (used_sets_[at->second]) throw Fault("the set " + at->first + " is added to after a rule has used it");
  return at->second;
}

void Reader::read_hosts(std::string_view text, uint32_t set) {
  for_each_line(text, "#;", [&](Words& words) {
    policy_.sets[set].of_addresses = true;
    while (!words.done()) {
      std::string_view word = words.next();
      if (!add_hosts(word, policy_.sets[set].values, false))
        expected(word, "an address, a prefix or a range");
      count_items(1);
      policy_.prefixes++;
    }
  });
}

void Reader::read_set(const std::string& name, std::string_view text, const std::string& source) {
  start(text, source);
  try {
    read_hosts(text, open_set(name));
  } catch (const Fault& fault) {
    throw Error(source + ": " + fault.what());
  }
}

void Reader::read_block_list(std::string_view text) {
  std::string name = "blocked";
  while (sets_.contains(name)) name += '_';
  read_hosts(text, open_set(name));
  numbered_ = false;
  for (Field field : {kSource, kDestination}) {
    Rule rule;
    rule.action = Action::kDrop;
    rule.matches.emplace_back().field = field;
    use_set(name, rule.matches.back());
    add_rule(std::move(rule));
  }
  add_rule({});
}

void Reader::read_statements(std::string_view text, const std::string& source) {
  source_ = source;
  numbered_ = false;
  for_each_line(text, "#", [&](Words& words) { statement(words); });
}

void Reader::read_file(std::string_view text, const std::string& source) try {
  start(text, source);
  std::string_view word = first_word(text);
  if (const char* format = foreign_format(word)) {
    for_each_line(text, "#;", [&](Words&) {
      throw Fault(std::string("this is an ") + format +
                  " rule set; convert it with 'flowkeel rules convert', or name it in a chain file");
    });
  } else if (word.starts_with('@')) {
    policy_.format = "classbench";
    policy_.every_packet = true;
    for_each_line(text, "#", [&](Words& words) { classbench_rule(words); });
  } else if (starts_as_address(word)) {
    policy_.format = "cidr";
    read_block_list(text);
  } else {
    for_each_line(text, "#", [&](Words& words) { statement(words); });
  }
} catch (const Fault& fault) {
  throw Error(place() + fault.what());
}

const Reader::Extent& Reader::measure(size_t chain, size_t depth, std::vector<Extent>& extents) const {
  Extent& extent = extents[chain];
  if (extent.depth > 0) return extent;
  extent = {true, 1, 1};
  const std::vector<Rule>& rules = policy_.chains[chain].rules;
  extent.steps += std::ranges::count_if(
      rules, [](const Rule& rule) { return rule.action == Action::kCount || rule.action == Action::kMark; });
  uint64_t last_goto = 0;
  for (const Jump& jump : std::ranges::equal_range(jumps_, chain, {}, &Jump::chain)) {
    const Rule& rule = rules[jump.rule];
    if (extents[rule.target].open) throw Error(jump.place + "going to " + jump.target + " makes a loop");
    if (depth == kDeepestJump || depth + measure(rule.target, depth + 1, extents).depth > kDeepestJump) {
      throw Error(jump.place + "chains may be at most 128 deep");
    }
    const Extent& below = extents[rule.target];
    extent.depth = std::max(extent.depth, below.depth + 1);
    if (rule.action == Action::kJump) extent.steps += below.steps + 1;
    if (rule.action == Action::kGoto) last_goto = std::max(last_goto, below.steps);
    if (extent.steps + last_goto > kMostSteps) {
      throw Error(jump.place + "with these jumps a packet could meet more than 10000000 rules");
    }
  }
  extent.steps += last_goto;
  extent.open = false;
  return extent;
}

Policy Reader::finish() {
  // A failed export leaves an empty file, which would cut off all traffic without a word.
  if (policy_.chains.empty()) throw Error(place() + "there are no rules; to let nothing pass, write 'drop'");
  if (std::ranges::none_of(policy_.chains, &Chain::is_stage)) {
    throw Error(place() + "there are chains, but no stage for a packet to start in");
  }
  for (const Jump& jump : jumps_) {
    auto target = chains_.find({false, jump.target});
    if (target == chains_.end()) throw Error(jump.place + "there is no chain " + jump.target);
    policy_.chains[jump.chain].rules[jump.rule].target = target->second;
  }
  std::vector<Extent> extents(policy_.chains.size());
  for (size_t chain = 0; chain < extents.size(); chain++) measure(chain, 1, extents);
  for (size_t set = 0; set < used_sets_.size(); set++) {
    if (!used_sets_[set]) tidy(policy_.sets[set].values);
  }
  return std::move(policy_);
}

Policy read_policy(std::string_view text, const std::string& source) {
  Reader reader;
  reader.read_file(text, source);
  return reader.finish();
}

}  // namespace flowkeel::policy
