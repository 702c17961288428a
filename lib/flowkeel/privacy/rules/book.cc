#include <flowkeel/policy/reader.hh>
#include <flowkeel/privacy/rules/book.hh>

#include <fmt/format.h>

namespace flowkeel::privacy {
namespace {

constexpr std::string_view kBookHeading = "flowkeel-labels 1\n";
constexpr std::string_view kSpaceWords[] = {"ipv4", "ipv6", "port"};
constexpr size_t kCheckLine = sizeof "check " + 64;

// Label 0 is never given: it is the pool's, and no port.
constexpr uint32_t labels_in(Space space) { return space == kPortSpace ? 1 << 16 : kIpv6Label; }

std::string_view take_up_to(std::string_view& text, char end) {
  std::string_view taken = text.substr(0, text.find(end));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

std::string quoted_rules(std::string_view word, std::string_view rules) {
  std::string text = fmt::format("{}\n", word);
  while (!rules.empty()) text.append("| ").append(take_up_to(rules, '\n')).append("\n");
  return text;
}

}  // namespace

LabelBook::LabelBook(const Keys& keys)
    : keys_(keys), key_check_(fmt::format("{:032x}", Aes(keys.naming_key("check"))(0))) {}

std::string LabelBook::text() const {
  std::string text = fmt::format("{}key {}\nversion {}\n", kBookHeading, key_check_, version_);
  for (size_t space = 0; space < kSpaces; space++) {
    for (auto [print, label] : labels_[space]) {
      fmt::format_to(std::back_inserter(text), "{} {:032x} {:x}\n", kSpaceWords[space], print, label);
    }
  }
  text += quoted_rules("current", current_);
  if (previous_) text += quoted_rules("previous", *previous_);
  return text + "check " + digest_of(text) + "\n";
}

LabelBook LabelBook::parse(std::string_view text, const std::string& source, const Keys& keys) {
  auto require = [&](bool holds, const char* cause = "the label file is damaged") {
    if (!holds) throw Error(source + ": " + cause);
  };
  require(text.starts_with(kBookHeading), "not a label file of this version of Flowkeel");
  require(text.size() >= kBookHeading.size() + kCheckLine);
  std::string_view body = text.substr(0, text.size() - kCheckLine);
  require(text.substr(body.size()) == "check " + digest_of(body) + "\n");
  body.remove_prefix(kBookHeading.size());

  LabelBook book(keys);
  std::string* rules = &book.current_;
  auto number = [&](std::string_view digits, uint64_t most, int base) {
    auto value = parse_number(digits, most, base);
    require(value.has_value());
    return *value;
  };
  while (!body.empty()) {
    std::string_view line = take_up_to(body, '\n');
    std::string_view word = take_up_to(line, ' ');
    if (auto space = Space(std::ranges::find(kSpaceWords, word) - kSpaceWords); space != kSpaces) {
      require(line.size() > 33);
      Block print = Block{number(line.substr(0, 16), UINT64_MAX, 16)} << 64 |
                    number(line.substr(16, 16), UINT64_MAX, 16);
      book.labels_[space].emplace_back(print, number(line.substr(33), 0xffffff, 16));
    } else if (word == "|") {
      rules->append(line).append("\n");
    } else if (word == "key") {
      require(line == book.key_check_, "these labels were made with another key");
    } else if (word == "version") {
      book.version_ = number(line, UINT32_MAX, 10);
    } else if (word == "previous") {
      rules = &book.previous_.emplace();
    } else {
      require(word == "current");
    }
  }
  return book;
}

void LabelBook::advance(const policy::Policy& policy) {
  std::string rules = to_text(policy);
  if (version_ != 0 && rules == current_) return;
  label(policy);
  if (version_++ != 0) previous_ = std::move(current_);
  current_ = std::move(rules);
}

policy::Policy LabelBook::previous_policy() const {
  return policy::read_policy(*previous_, "the label file's previous rules");
}

void LabelBook::forget(const policy::Policy& current) {
  retire();
  LabelMap map = label(current);
  for (Space space : {kIpv4Space, kIpv6Space, kPortSpace}) {
    std::vector<uint32_t> unused = others(map, space);
    std::erase_if(labels_[space],
                  [&](auto entry) { return std::ranges::binary_search(unused, entry.second); });
  }
}

LabelMap LabelBook::label(const policy::Policy& policy) {
  Classes classes = classes_of(policy, keys_);
  Aes draw(keys_.naming_key("labels"));
  for (Space space : {kIpv4Space, kIpv6Space, kPortSpace}) {
    auto& known = labels_[space];
    const size_t old = known.size();
    const uint32_t mask = labels_in(space) - 1;
    std::vector<bool> taken(labels_in(space));
    taken[0] = true;
    for (auto [print, label] : known) taken[label & mask] = true;

    std::vector<uint32_t> labels;
    for (Fingerprint print : classes.prints[space]) {
      auto at = std::lower_bound(known.begin(), known.begin() + old, std::pair{print, 0U});
      if (at != known.begin() + old && at->first == print) {
        labels.push_back(at->second);
        continue;
      }
      if (known.size() >= mask) {
        throw Error(fmt::format("the rules need more than {} {} labels, those of earlier versions included",
                                mask, kSpaceWords[space]));
      }
      uint32_t label = 0;
      for (Block drawn = print ^ space; taken[label];) label = (drawn = draw(drawn)) & mask;
      taken[label] = true;
      labels.push_back(label | pool_label(space == kIpv6Space));
      known.emplace_back(print, labels.back());
    }
    std::ranges::sort(known);
    for (uint32_t& value : classes.map.values(space)) value = labels[value];
  }
  return std::move(classes.map);
}

std::vector<uint32_t> LabelBook::others(const LabelMap& map, Space space) const {
  std::vector<uint32_t> used = map.values(space);
  std::ranges::sort(used);
  std::vector<uint32_t> unused;
  for (auto [print, label] : labels_[space]) {
    if (!std::ranges::binary_search(used, label)) unused.push_back(label);
  }
  std::ranges::sort(unused);
  return unused;
}

}  // namespace flowkeel::privacy
