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

bool parse_scaled(const String& text, long double scale, long double low, long double high, int64_t& result,
                  const ArgContext& args) {
  long double value = 0;
  if (!parse_quantity(text, {{"", scale}}, value)) return args.expected("a number", text);
  value = std::round(value);
  if (value < low || value > high)
    return args.expected(ErrorHandler::xformat("a number from %g to %g", static_cast<double>(low / scale),
                                               static_cast<double>(high / scale))
                             .c_str(),
                         text);
  result = static_cast<int64_t>(value);
  return true;
}

template <typename T>
bool parse_fixed_point(const String& text, long double scale, T& result, const ArgContext& args) {
  int64_t value = 0;
  if (!parse_scaled(text, scale, std::numeric_limits<T>::min(), std::numeric_limits<T>::max(), value, args))
    return false;
  result = static_cast<T>(value);
  return true;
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

bool FixedPointArg::parse(const String& text, uint32_t& result, const ArgContext& args) const {
  return parse_fixed_point(text, std::pow(2.0L, fraction_bits), result, args);
}

bool FixedPointArg::parse(const String& text, int32_t& result, const ArgContext& args) const {
  return parse_fixed_point(text, std::pow(2.0L, fraction_bits), result, args);
}

bool DecimalFixedPointArg::parse(const String& text, uint32_t& result, const ArgContext& args) const {
  return parse_fixed_point(text, std::pow(10.0L, fraction_digits), result, args);
}

bool DecimalFixedPointArg::parse(const String& text, int32_t& result, const ArgContext& args) const {
  return parse_fixed_point(text, std::pow(10.0L, fraction_digits), result, args);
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

String BandwidthArg::unparse(uint64_t bytes_per_second) {
  const double bits = 8 * static_cast<double>(bytes_per_second);
  const double scale = bits >= 1e9 ? 1e9 : bits >= 1e6 ? 1e6 : 1e3;
  return String(bits / scale) + (bits >= 1e9 ? "Gbps" : bits >= 1e6 ? "Mbps" : "kbps");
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
