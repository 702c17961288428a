// String, StringAccum and the printed forms of addresses and times.
#include <click/etheraddress.hh>
#include <click/ipaddress.hh>
#include <click/straccum.hh>
#include <click/timestamp.hh>

#include <cctype>
#include <cstdarg>

String::String(long long value) : _text(std::to_string(value)) {}
String::String(unsigned long long value) : _text(std::to_string(value)) {}
String::String(double value) : String(StringAccum().snprintf(32, "%.12g", value).take_string()) {}

String String::substring(int position, int count) const {
  const int64_t size = length();
  int64_t first = position < 0 ? size + position : position;
  int64_t last = count < 0 ? size + count : first + count;
  if (first < 0) first = 0;
  if (last > size) last = size;
  return first < last ? String(data() + first, data() + last) : String();
}

String String::trim_space() const {
  const char* last = end();
  while (last > begin() && isspace(static_cast<unsigned char>(last[-1]))) --last;
  return {begin(), last};
}

String String::lower() const {
  String result = *this;
  for (char& c : result._text) c = static_cast<char>(tolower(static_cast<unsigned char>(c)));
  return result;
}

String String::upper() const {
  String result = *this;
  for (char& c : result._text) c = static_cast<char>(toupper(static_cast<unsigned char>(c)));
  return result;
}

String String::printable() const {
  StringAccum result;
  for (const unsigned char c : _text) {
    if (c < ' ')
      result << '^' << static_cast<char>(c + '@');
    else if (c > '~')
      result.snprintf(4, "\\%03o", c);
    else
      result << c;
  }
  return result.take_string();
}

String String::quoted_hex() const {
  StringAccum result;
  for (const unsigned char c : _text) result.snprintf(2, "%02X", c);
  return "\\<" + result.take_string() + ">";
}

String operator+(String left, const String& right) { return std::move(left += right); }
String operator+(String left, const char* right) { return std::move(left += right); }
String operator+(String left, char right) { return std::move(left += right); }
String operator+(const char* left, const String& right) { return String(left) + right; }

StringAccum& StringAccum::snprintf(int limit, const char* format, ...) {
  char* room = extend(limit + 1);
  va_list arguments;
  va_start(arguments, format);
  const int wanted = vsnprintf(room, limit + 1, format, arguments);
  va_end(arguments);
  const int written = wanted < 0 ? 0 : std::min(wanted, limit);
  pop_back(limit + 1 - written);
  return *this;
}

String Timestamp::unparse() const {
  if (_nsec < 0) return "-" + (-*this).unparse();
  StringAccum text;
  text << sec();
  return (nsec() % 1000 ? text.snprintf(10, ".%09u", nsec()) : text.snprintf(7, ".%06u", usec()))
      .take_string();
}

IPAddress::IPAddress(const String& text) {
  if (inet_pton(AF_INET, text.c_str(), &_address) != 1) _address = 0;
}

int IPAddress::mask_to_prefix_len() const {
  const int ones = __builtin_popcount(_address);
  return make_prefix(ones).addr() == _address ? ones : -1;
}

String IPAddress::unparse() const {
  char text[INET_ADDRSTRLEN];
  return inet_ntop(AF_INET, &_address, text, sizeof text);
}

String IPAddress::unparse_with_mask(IPAddress mask) const {
  const int length = mask.mask_to_prefix_len();
  return unparse() + "/" + (length < 0 ? mask.unparse() : String(length));
}

namespace {
String unparse_ether(const unsigned char* bytes, char separator) {
  StringAccum text;
  for (int i = 0; i < 6; ++i) text.snprintf(3, "%02X%c", bytes[i], separator);
  text.pop_back();
  return text.take_string();
}
}  // namespace

String EtherAddress::unparse_dash() const { return unparse_ether(_bytes, '-'); }
String EtherAddress::unparse_colon() const { return unparse_ether(_bytes, ':'); }
