// Parsers for single arguments. Elements get them through <click/args.hh>.
#pragma once
#include <click/confparse.hh>
#include <click/error.hh>
#include <click/etheraddress.hh>
#include <click/ipaddress.hh>
#include <click/timestamp.hh>

#include <limits>
#include <type_traits>

class Element;

/// Tells a parser whose argument it reads, and takes its complaint.
class ArgContext {
 public:
  ArgContext(ErrorHandler* errh = nullptr) : _errh(errh) {}
  ArgContext(const Element* context, ErrorHandler* errh = nullptr) : _context(context), _errh(errh) {}

  const Element* context() const { return _context; }
  ErrorHandler* errh() const { return _errh; }
  /// Reports `KEYWORD: message`.
  void error(const char* format, ...) const;
  /// Only in this driver: reports "expected WHAT, not 'TEXT'" and returns false.
  bool expected(const char* what, const String& text) const;

 protected:
  const Element* _context = nullptr;
  ErrorHandler* _errh = nullptr;
  const char* _keyword = nullptr;
  mutable bool _complained = false;
};

/// The parser that Args uses for a T when it is given none.
template <typename T>
struct DefaultArg;

/// Decimal, octal (0...), hexadecimal (0x...) or binary (0b...), with an optional sign.
class IntArg {
 public:
  explicit IntArg(int base = 0) : _base(base) {}
  template <typename T>
  bool parse(const String& text, T& result, const ArgContext& args = {}) const {
    return parse_within(text, result, std::numeric_limits<T>::min(), std::numeric_limits<T>::max(), args);
  }

 protected:
  using Wide = __int128;
  template <typename T>
  bool parse_within(const String& text, T& result, Wide low, Wide high, const ArgContext& args) const {
    Wide value = 0;
    if (!parse_wide(text, value, low, high, args)) return false;
    result = static_cast<T>(value);
    return true;
  }

 private:
  bool parse_wide(const String& text, Wide& result, Wide low, Wide high, const ArgContext& args) const;
  int _base;
};

class BoundedIntArg : public IntArg {
 public:
  template <typename Low, typename High>
  BoundedIntArg(Low low, High high, int base = 0) : IntArg(base), _low(low), _high(high) {}
  template <typename T>
  bool parse(const String& text, T& result, const ArgContext& args = {}) const {
    const Wide min = std::numeric_limits<T>::min();  // NOLINT(bugprone-signed-char-misuse)
    const Wide max = std::numeric_limits<T>::max();
    return parse_within(text, result, _low > min ? _low : min, _high < max ? _high : max, args);
  }

 private:
  Wide _low, _high;
};

struct BoolArg {
  static bool parse(const String& text, bool& result, const ArgContext& args = {});
  static String unparse(bool value) { return String(value); }
};

struct DoubleArg {
  static bool parse(const String& text, double& result, const ArgContext& args = {});
};

/// A real number, in units of 2^-fraction_bits.
struct FixedPointArg {
  explicit FixedPointArg(int fraction_bits) : fraction_bits(fraction_bits) {}
  bool parse(const String& text, uint32_t& result, const ArgContext& args = {}) const;
  bool parse(const String& text, int32_t& result, const ArgContext& args = {}) const;
  int fraction_bits;
};

/// A real number, in units of 10^-fraction_digits.
struct DecimalFixedPointArg {
  explicit DecimalFixedPointArg(int fraction_digits) : fraction_digits(fraction_digits) {}
  bool parse(const String& text, uint32_t& result, const ArgContext& args = {}) const;
  bool parse(const String& text, int32_t& result, const ArgContext& args = {}) const;
  int fraction_digits;
};

/// The text as it stands, quotes included.
struct AnyArg {
  static bool parse(const String& text, String& result, const ArgContext& = {}) {
    return result = text, true;
  }
  static bool parse(const String&, const ArgContext& = {}) { return true; }
};

/// One word or quotation, unquoted.
struct StringArg {
  static bool parse(const String& text, String& result, const ArgContext& args = {});
};

/// A string with no spaces or special characters.
struct WordArg {
  static bool parse(const String& text, String& result, const ArgContext& args = {});
};
using KeywordArg = WordArg;

/// A string in which a leading `~/` is the home directory.
struct FilenameArg {
  static bool parse(const String& text, String& result, const ArgContext& args = {});
};

/// Seconds, or a number with a unit: ns, us, ms, s, m, h, d and their longer spellings.
struct TimestampArg {
  explicit TimestampArg(bool is_signed = false) : is_signed(is_signed) {}
  bool parse(const String& text, Timestamp& result, const ArgContext& args = {}) const;
  bool is_signed;
};

/// The same, in units of 10^-digits seconds: SecondsArg(3) gives milliseconds.
struct SecondsArg {
  explicit SecondsArg(int digits = 0) : digits(digits) {}
  bool parse(const String& text, uint32_t& result, const ArgContext& args = {}) const;
  bool parse(const String& text, double& result, const ArgContext& args = {}) const;
  int digits;
};

/// Bytes per second, from a number with an optional unit such as kbps or MBps.
struct BandwidthArg {
  static bool parse(const String& text, uint64_t& result, const ArgContext& args = {});
  static bool parse(const String& text, uint32_t& result, const ArgContext& args = {});
  static String unparse(uint64_t bytes_per_second);
};

// Given a context with an element, the address types also take AddressInfo's names and those of devices.

struct IPAddressArg {
  static bool parse(const String& text, in_addr& result, const ArgContext& args = {});
  static bool parse(const String& text, IPAddress& result, const ArgContext& args = {});
  static bool parse(const String& text, Vector<IPAddress>& result, const ArgContext& args = {});
};

/// ADDRESS/LENGTH or ADDRESS/MASK.
struct IPPrefixArg {
  explicit IPPrefixArg(bool allow_bare_address = false) : allow_bare_address(allow_bare_address) {}
  bool parse(const String& text, IPAddress& address, IPAddress& mask, const ArgContext& args = {}) const;
  bool allow_bare_address;
};

struct EtherAddressArg {
  static bool parse(const String& text, EtherAddress& result, const ArgContext& args = {});
  static bool parse(const String& text, unsigned char* result, const ArgContext& args = {});
};

/// A port of that protocol, in host order: a number, one of PortInfo's names, or a service such as `www`.
struct IPPortArg {
  explicit IPPortArg(int ip_p) : ip_p(ip_p) {}
  bool parse(const String& text, uint16_t& result, const ArgContext& args = {}) const;
  int ip_p;
};

/// The offset of an annotation of `size` bytes, given as a number or by a name such as PAINT.
struct AnnoArg {
  explicit AnnoArg(int size) : size(size) {}
  bool parse(const String& text, int& result, const ArgContext& args = {}) const;
  int size;
};

/// An element's name, looked up from the context's compound outwards.
struct ElementArg {
  static bool parse(const String& text, Element*& result, const ArgContext& args);
};

/// The same, for an element that can be cast() to `type`.
struct ElementCastArg {
  explicit ElementCastArg(const char* type) : type(type) {}
  template <typename T>
  bool parse(const String& text, T*& result, const ArgContext& args) const {
    void* found = find(text, args);
    if (found) result = static_cast<T*>(found);
    return found != nullptr;
  }
  const char* type;

 private:
  void* find(const String& text, const ArgContext& args) const;
};

template <typename T>
  requires(std::is_integral_v<T> && !std::is_same_v<T, bool>)
struct DefaultArg<T> : IntArg {};
template <>
struct DefaultArg<bool> : BoolArg {};
template <>
struct DefaultArg<double> : DoubleArg {};
template <>
struct DefaultArg<String> : StringArg {};
template <>
struct DefaultArg<Timestamp> : TimestampArg {};
template <>
struct DefaultArg<IPAddress> : IPAddressArg {};
template <>
struct DefaultArg<in_addr> : IPAddressArg {};
template <>
struct DefaultArg<Vector<IPAddress>> : IPAddressArg {};
template <>
struct DefaultArg<EtherAddress> : EtherAddressArg {};
template <>
struct DefaultArg<Element*> : ElementArg {};
