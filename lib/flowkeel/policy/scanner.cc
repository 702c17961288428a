#include <flowkeel/policy/scanner.hh>

#include <utility>

namespace flowkeel::policy {
namespace {

bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\f' || c == '\v'; }

template <class Address, class Number, class ParsePrefix>
bool add_hosts_of(std::string_view text, Ranges<Number>& ranges, bool exact, ParsePrefix parse) {
  constexpr unsigned kBits = 8 * sizeof(Number);
  if (size_t dash = text.find('-'); dash != text.npos) {
    auto first = parse(text.substr(0, dash));
    auto last = parse(text.substr(dash + 1));
    if (!first || !last || text.find('/') != text.npos) return false;
    if (first->address.value() > last->address.value()) return false;
    ranges.push_back({first->address.value(), last->address.value()});
    return true;
  }
  auto prefix = parse(text);
  if (!prefix) return false;
  Number host_bits = prefix->length == kBits ? 0 : ~Number{0} >> prefix->length;
  Number first = prefix->address.value() & ~host_bits;
  // An interface's address is often pasted with its length, when only that host is meant.
  if (exact && first != prefix->address.value()) {
    expected(text, "the host " + to_string(prefix->address) + " or the network " +
                       to_string(Address::of(first)) + "/" + std::to_string(prefix->length));
  }
  ranges.push_back({first, first | host_bits});
  return true;
}

}  // namespace

std::string_view take_line(std::string_view& text) {
  auto end = std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; });
  std::string_view line(text.begin(), end);
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
  return line;
}

std::string_view take_until(std::string_view& text, char separator) {
  std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

bool is_word(std::string_view typed, std::string_view keyword) {
  return std::ranges::equal(typed, keyword, {}, [](char c) { return c >= 'A' && c <= 'Z' ? c + 32 : c; });
}

std::optional<size_t> find_word(std::string_view typed, std::span<const std::string_view> keywords) {
  for (size_t i = 0; i < keywords.size(); i++) {
    if (is_word(typed, keywords[i])) return i;
  }
  return std::nullopt;
}

bool is_name(std::string_view text) {
  return !text.empty() && text.size() <= 255 && std::ranges::all_of(text, [](char c) {
    return (c > 0 && std::isalnum(c) != 0) || c == '_' || c == '.' || c == '-';
  });
}

void expected(std::string_view found, const std::string& wanted) {
  std::string shown;
  for (char c : found.substr(0, 60)) shown += c >= ' ' && c <= '~' ? c : '?';
  throw Fault("found " + (found.empty() ? "nothing" : "'" + shown + "'") + ", expected " + wanted);
}

std::optional<uint32_t> to_number(std::string_view text, uint32_t most) {
  bool hexadecimal = is_word(text.substr(0, 2), "0x");
  return hexadecimal ? parse_number(text.substr(2), most, 16) : parse_number(text, most);
}

std::optional<Range<uint32_t>> to_range(std::string_view text, uint32_t most) {
  size_t dash = text.find('-');
  auto first = to_number(text.substr(0, dash), most);
  auto last = dash == text.npos ? first : to_number(text.substr(dash + 1), most);
  if (!first || !last || *first > *last) return std::nullopt;
  return Range<uint32_t>{*first, *last};
}

Ranges<uint32_t> masked_numbers(uint32_t value, uint32_t mask, uint32_t most) {
  Ranges<uint32_t> ranges;
  if ((value & ~mask) != 0) return ranges;
  uint32_t run = ((mask & -mask) - 1) & most;  // the free bits below the mask
  uint32_t free = most & ~mask & ~run;
  uint32_t bits = 0;
  do {
    ranges.push_back({value | bits, value | bits | run});
    bits = (bits - free) & free;
  } while (bits != 0);
  return ranges;
}

bool add_hosts(std::string_view text, Values& values, bool exact) {
  return text.find(':') == text.npos ? add_hosts_of<Ipv4>(text, values.numbers, exact, parse_prefix)
                                     : add_hosts_of<Ipv6>(text, values.ipv6, exact, parse_prefix6);
}

void tidy(Values& values) {
  tidy(values.numbers);
  tidy(values.ipv6);
}

std::string_view Words::next() {
  while (!rest_.empty() && is_blank(rest_.front())) rest_.remove_prefix(1);
  auto end = std::ranges::find_if(
      rest_, [&](char c) { return is_blank(c) || std::ranges::find(comments_, c) != comments_.end(); });
  std::string_view word(rest_.begin(), end);
  rest_.remove_prefix(word.size());
  return std::exchange(word_, word);
}

bool Words::take(std::string_view keyword) {
  if (!is_word(word_, keyword)) return false;
  next();
  return true;
}

std::string Words::take_quoted() {
  if (!word_.starts_with('"')) expected(word_, "text in double quotes");
  std::string_view all(word_.data(), word_.size() + rest_.size());
  std::string text;
  for (size_t at = 1; at < all.size(); at++) {
    if (all[at] == '"') {
      rest_ = all.substr(at + 1);
      next();
      return text;
    }
    if (all[at] == '\\' && at + 1 < all.size() && (all[at + 1] == '"' || all[at + 1] == '\\')) at++;
    text += all[at];
  }
  throw Fault("the text has no closing quote");
}

}  // namespace flowkeel::policy
