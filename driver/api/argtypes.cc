#include <click/argtypes.hh>
#include <click/router.hh>

#include <charconv>
#include <cmath>
#include <initializer_list>

#include "driver/api/characters.hh"

using namespace flowkeel::driver;

namespace {

struct Unit {
  std::string_view name;
  long double scale;
};

/// A decimal number and one of `units`. A long double holds 64 bits, enough for a date in nanoseconds.
bool parse_quantity(const String& text, std::initializer_list<Unit> units, long double& result) {
  char* end = nullptr;
  const long double number = strtold(text.c_str(), &end);
  if (end == text.c_str() || !std::isfinite(number)) return false;
  while (is_space(*end)) ++end;
  for (const Unit& unit : units) {
    if (unit.name != std::string_view(end, text.end() - end)) continue;
    result = number * unit.scale;
    return true;
  }
  return false;
}

String wide_text(__int128 value) {
  return value < 0 ? String(static_cast<long long>(value)) : String(static_cast<unsigned long long>(value));
}

/// Up to four dotted bytes. Returns how many, or 0 for other text.
int parse_dotted(std::string_view text, IPAddress& result) {
  const char *at = text.begin(), *end = text.end();
  for (int count = 1; count <= 4; ++count) {
    const auto [next, failure] = std::from_chars(at, end, result.data()[count - 1]);
    if (failure != std::errc()) return 0;
    if (next == end) return count;
    if (*next != '.') return 0;
    at = next + 1;
  }
  return 0;
}

}  // namespace

bool IntArg::parse_wide(const String& text, Wide& result, Wide low, Wide high, const ArgContext& args) const {
  std::string_view digits = text.view();
  const bool negative = digits.starts_with('-');
  if (negative || digits.starts_with('+')) digits.remove_prefix(1);

  int base = _base;
  const int marker = digits.size() > 2 && digits[0] == '0' ? digits[1] | 0x20 : 0;
  if ((marker == 'x' && (base == 0 || base == 16)) || (marker == 'b' && (base == 0 || base == 2))) {
    base = marker == 'x' ? 16 : 2;
    digits.remove_prefix(2);
  } else if (base == 0) {
    base = digits.starts_with('0') ? 8 : 10;
  }

  uint64_t magnitude = 0;
  const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), magnitude, base);
  if (failure == std::errc::invalid_argument || end != digits.end()) return args.expected("an integer", text);
  result = negative ? -Wide{magnitude} : Wide{magnitude};
  if (failure == std::errc() && result >= low && result <= high) return true;
  return args.expected(("an integer from " + wide_text(low) + " to " + wide_text(high)).c_str(), text);
}

bool BoolArg::parse(const String& text, bool& result, const ArgContext& args) {
  const bool yes = text == "true" || text == "yes" || text == "1";
  if (!yes && text != "false" && text != "no" && text != "0") return args.expected("true or false", text);
  result = yes;
  return true;
}

bool DoubleArg::parse(const String& text, double& result, const ArgContext& args) {
  long double value = 0;
  if (!parse_quantity(text, {{"", 1}}, value) || std::abs(value) > std::numeric_limits<double>::max())
    return args.expected("a number", text);
  result = static_cast<double>(value);
  return true;
}

bool StringArg::parse(const String& text, String& result, const ArgContext& args) {
  String rest = text;
  const String word = cp_shift_spacevec(rest);
  if (!word || rest) return args.expected("one word or a quoted string", text);
  result = cp_unquote(word);
  return true;
}

bool WordArg::parse(const String& text, String& result, const ArgContext& args) {
  String word = cp_unquote(text);
  if (!cp_is_word(word)) return args.expected("one word", text);
  result = std::move(word);
  return true;
}

bool FilenameArg::parse(const String& text, String& result, const ArgContext& args) {
  String name;
  if (!StringArg::parse(text, name) || !name || name.find_left('\0') >= 0)
    return args.expected("a file name, quoted if it has spaces", text);
  const char* home = getenv("HOME");
  result = home && name.starts_with("~/") ? home + name.substring(1) : name;
  return true;
}

bool TimestampArg::parse(const String& text, Timestamp& result, const ArgContext& args) const {
  long double nsec = 0;
  const bool parsed = parse_quantity(text,
                                     {{"", 1e9},
                                      {"s", 1e9},
                                      {"sec", 1e9},
                                      {"ms", 1e6},
                                      {"msec", 1e6},
                                      {"us", 1e3},
                                      {"usec", 1e3},
                                      {"ns", 1},
                                      {"nsec", 1},
                                      {"m", 60e9},
                                      {"min", 60e9},
                                      {"h", 3600e9},
                                      {"hr", 3600e9},
                                      {"d", 86400e9},
                                      {"day", 86400e9}},
                                     nsec);
  // Half the range, so that adding the present time cannot overflow.
  if (!parsed || std::abs(nsec) > 0x1p62 || (nsec < 0 && !is_signed))
    return args.expected("a time such as 2s or 10ms", text);
  result = Timestamp::make_nsec(std::llround(nsec));
  return true;
}

bool SecondsArg::parse(const String& text, double& result, const ArgContext& args) const {
  Timestamp time;
  if (!TimestampArg().parse(text, time, args)) return false;
  result = time.doubleval();
  return true;
}

bool SecondsArg::parse(const String& text, uint32_t& result, const ArgContext& args) const {
  double seconds = 0;
  if (!parse(text, seconds, args)) return false;
  const double units = std::round(seconds * std::pow(10, digits));
  if (units > UINT32_MAX) return args.expected("a shorter time", text);
  result = static_cast<uint32_t>(units);
  return true;
}

bool BandwidthArg::parse(const String& text, uint64_t& result, const ArgContext& args) {
  long double rate = 0;
  const bool parsed = parse_quantity(text,
                                     {{"", 1},
                                      {"Bps", 1},
                                      {"kBps", 1e3},
                                      {"KBps", 1e3},
                                      {"MBps", 1e6},
                                      {"GBps", 1e9},
                                      {"bps", .125},
                                      {"kbps", 125},
                                      {"Kbps", 125},
                                      {"Mbps", 125e3},
                                      {"Gbps", 125e6}},
                                     rate);
  if (!parsed || rate < 0 || rate > 0x1p62) return args.expected("a bandwidth such as 10Mbps", text);
  result = std::llround(rate);
  return true;
}

bool BandwidthArg::parse(const String& text, uint32_t& result, const ArgContext& args) {
  uint64_t rate = 0;
  if (!parse(text, rate, args)) return false;
  if (rate > UINT32_MAX) return args.expected("a bandwidth below 34Gbps", text);
  result = static_cast<uint32_t>(rate);
  return true;
}

bool IPAddressArg::parse(const String& text, IPAddress& result, const ArgContext& args) {
  IPAddress address;
  if (parse_dotted(text.view(), address) != 4) return args.expected("an IPv4 address", text);
  result = address;
  return true;
}

bool IPAddressArg::parse(const String& text, Vector<IPAddress>& result, const ArgContext& args) {
  Vector<IPAddress> addresses;
  for (String rest = text; const String word = cp_shift_spacevec(rest);)
    if (!parse(word, addresses.emplace_back(), args)) return false;
  result.swap(addresses);
  return true;
}

bool IPPrefixArg::parse(const String& text, IPAddress& address, IPAddress& mask,
                        const ArgContext& args) const {
  const int slash = text.find_left('/');
  IPAddress base, bits = IPAddress::make_broadcast();
  const int bytes = parse_dotted(text.view().substr(0, slash), base);
  bool valid = bytes > 0 && (slash >= 0 || allow_bare_address);
  if (slash >= 0) {
    const String suffix = text.substring(slash + 1);
    if (int length = 0; BoundedIntArg(0, 32, 10).parse(suffix, length))
      bits = IPAddress::make_prefix(length);
    else
      valid &= IPAddressArg::parse(suffix, bits);
  }
  // Bytes may be left out only where the mask ignores them, as in 198.18/15.
  if (!valid || !(bits & ~IPAddress::make_prefix(8 * bytes)).empty())
    return args.expected("an IPv4 prefix such as 198.18.0.0/15", text);
  address = base;
  mask = bits;
  return true;
}

bool EtherAddressArg::parse(const String& text, EtherAddress& result, const ArgContext& args) {
  EtherAddress address;
  const char separator = text.find_left('-') >= 0 ? '-' : ':';
  const char* at = text.begin();
  for (int i = 0; i < 6; ++i) {
    const auto [next, failure] = std::from_chars(at, text.end(), address.data()[i], 16);
    if (failure != std::errc() || next - at > 2 || (i == 5 ? next != text.end() : *next != separator))
      return args.expected("an Ethernet address", text);
    at = next + 1;
  }
  result = address;
  return true;
}

bool ElementArg::parse(const String& text, Element*& result, const ArgContext& args) {
  Element* found = args.context() ? args.context()->router()->find(text, args.context()) : nullptr;
  if (!found) return args.expected("the name of an element", text);
  result = found;
  return true;
}

void* ElementCastArg::find(const String& text, const ArgContext& args) const {
  Element* element = nullptr;
  if (!ElementArg::parse(text, element, args)) return nullptr;
  void* cast = element->cast(type);
  if (!cast) args.error("'%s' is of class %s, not %s", text.c_str(), element->class_name(), type);
  return cast;
}
