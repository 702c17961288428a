#include "driver/summary/options.hh"

#include <charconv>
#include <click/ipaddress.hh>
#include <click/vector.hh>

namespace flowkeel::driver::summary {
namespace {

enum OptionKind { end_of_options = 0, no_operation = 1 };
// RFC 791.
enum IPOptionKind { record_route = 7, internet_timestamp = 68, loose_route = 131, strict_route = 137 };
enum TimestampKind { times_only = 0, with_addresses = 1, given_addresses = 3 };
constexpr uint32_t nonstandard_time = 1U << 31;
// RFCs 9293, 7323 and 2018.
enum TCPOptionKind { segment_size = 2, window_scale = 3, sack_permitted = 4, sack = 5, tcp_timestamp = 8 };

/// One option, from its kind onwards.
struct Option {
  std::string_view bytes;
  int size() const { return static_cast<int>(bytes.size()); }
  int operator[](int at) const { return static_cast<unsigned char>(bytes[at]); }
  uint32_t word(int at) const { return load_big_endian(bytes.data() + at, 4); }
  String address(int at) const { return IPAddress(htonl(word(at))).unparse(); }
};

/// Leaves out padding. Empty if a length is impossible.
std::optional<Vector<Option>> split_options(std::string_view bytes) {
  Vector<Option> options;
  while (!bytes.empty() && bytes[0] != end_of_options) {
    size_t size = 1;
    if (bytes[0] != no_operation) {
      size = bytes.size() < 2 ? 0 : Option{bytes}[1];
      if (size < 2 || size > bytes.size()) return std::nullopt;
      options.push_back({bytes.substr(0, size)});
    }
    bytes.remove_prefix(size);
  }
  return options;
}

/// `spell` gives nothing for a malformed option.
String options_text(std::string_view bytes, String (*spell)(const Option&)) {
  const auto options = split_options(bytes);
  if (!options) return "?";
  String text;
  for (const Option& option : *options) {
    const String one = spell(option);
    if (!one) return "?";
    text += text ? ";" + one : one;
  }
  return text ? text : ".";
}

String other_option_text(const Option& option) {
  String text(option[0]);
  for (int at = 2; at < option.size(); ++at) text += (at == 2 ? "=" : ":") + String(option[at]);
  return text;
}

String route_text(const Option& option) {
  if (option.size() < 3 || option[2] < 4) return {};
  const bool recording = option[0] == record_route;
  const int pointer = option[2] - 1;
  String text = recording ? "rr{" : option[0] == loose_route ? "lsrr{" : "ssrr{";
  int at = 3;
  for (; at + 4 <= option.size() && (!recording || at < pointer); at += 4)
    text += (at == pointer ? "^" : at > 3 ? "," : "") + option.address(at);
  const int free = (option.size() - at) / 4;
  return text + (!recording && at <= pointer ? "^}" : "}") + (free ? "+" + String(free) : "");
}

String timestamp_text(const Option& option) {
  if (option.size() < 4 || option[2] < 5) return {};
  const int kind = option[3] & 0xF, overflows = option[3] >> 4, pointer = option[2] - 1;
  if (kind != times_only && kind != with_addresses && kind != given_addresses)
    return other_option_text(option);
  const int step = kind == times_only ? 4 : 8;
  String text = kind == times_only ? "ts{" : kind == with_addresses ? "ts.ip{" : "ts.preip{";
  int at = 4;
  for (; at + step <= option.size() && (kind == given_addresses || at < pointer); at += step) {
    text += at == pointer ? "^" : at > 4 ? "," : "";
    if (kind != times_only) text += option.address(at) + (at < pointer ? "=" : "");
    const uint32_t time = option.word(at + step - 4);
    if (at < pointer) text += (time & nonstandard_time ? "!" : "") + String(time & ~nonstandard_time);
  }
  const int free = (option.size() - at) / step;
  text += at == pointer && at == option.size() ? "^}" : "}";
  return text + (free ? "+" + String(free) : "") + (overflows ? "++" + String(overflows) : "");
}

String ip_option_text(const Option& option) {
  if (option[0] == record_route || option[0] == loose_route || option[0] == strict_route)
    return route_text(option);
  return option[0] == internet_timestamp ? timestamp_text(option) : other_option_text(option);
}

String tcp_option_text(const Option& option) {
  String text;
  switch (option[0]) {
    case segment_size:
      return option.size() == 4 ? "mss" + String(option[2] << 8 | option[3]) : text;
    case window_scale:
      return option.size() == 3 ? "wscale" + String(option[2]) : text;
    case sack_permitted:
      return option.size() == 2 ? "sackok" : text;
    case sack:
      for (int at = 2; option.size() % 8 == 2 && at < option.size(); at += 8)
        text += (text ? ";sack" : "sack") + String(option.word(at)) + "-" + String(option.word(at + 4));
      return text;
    case tcp_timestamp:
      return option.size() == 10 ? "ts" + String(option.word(2)) + ":" + String(option.word(6)) : text;
    default:
      return other_option_text(option);
  }
}

/// Turns text into bytes. After a fault it goes on harmlessly, and finish() gives nothing.
class OptionParser {
 public:
  explicit OptionParser(std::string_view text) : _text(text == "." || text == "?" ? "" : text) {}

  template <typename ReadKnown>
  std::optional<String> parse(ReadKnown read_known) {
    for (bool more = !_text.empty(); more && _valid; more = accept(";") || accept(",")) {
      if (accept("nop")) {
        put(no_operation, 1);
      } else if (accept("eol")) {
        put(end_of_options, 1);
      } else {
        if (!read_known()) other();
        _bytes.mutable_data()[_start + 1] = static_cast<char>(size());
      }
    }
    if (!_valid || !_text.empty() || _bytes.length() > most_option_bytes) return std::nullopt;
    return _bytes;
  }

  bool ip_option() {
    if (accept("rr{")) return route(record_route);
    if (accept("lsrr{")) return route(loose_route);
    if (accept("ssrr{")) return route(strict_route);
    if (accept("ts{")) return timestamps(times_only);
    if (accept("ts.ip{")) return timestamps(with_addresses);
    return accept("ts.preip{") && timestamps(given_addresses);
  }

  bool tcp_option(bool merge_sacks) {
    if (accept("mss")) {
      begin(segment_size);
      copy_number(2);
    } else if (accept("wscale")) {
      begin(window_scale);
      copy_number(1);
    } else if (accept("sackok")) {
      begin(sack_permitted);
    } else if (accept("sack")) {
      begin(sack);
      do copy_pair();
      while (merge_sacks && !_text.starts_with(";sackok") && accept(";sack"));
    } else if (accept("ts")) {
      if (!_bytes) put(no_operation << 8 | no_operation, 2);  // RFC 7323, appendix A
      begin(tcp_timestamp);
      copy_pair();
    } else {
      return false;
    }
    return true;
  }

 private:
  bool accept(std::string_view word) {
    if (!_text.starts_with(word)) return false;
    _text.remove_prefix(word.size());
    return true;
  }
  void expect(std::string_view word) { _valid &= accept(word); }
  uint32_t number(uint64_t most) {
    uint32_t value = 0;
    const auto [end, failure] = std::from_chars(_text.begin(), _text.end(), value);
    _text = {end, _text.end()};
    _valid &= failure == std::errc() && value <= most;
    return _valid ? value : 0;
  }

  int size() const { return _bytes.length() - _start; }
  void put(uint64_t value, int count) { append_big_endian(_bytes, value, count); }
  void begin(uint32_t kind) {
    _start = _bytes.length();
    put(kind << 8, 2);
  }
  void point_here() { _bytes.mutable_data()[_start + 2] = static_cast<char>(size() + 1); }
  void copy_number(int count) { put(number((uint64_t{1} << 8 * count) - 1), count); }
  void copy_pair() {
    copy_number(4);
    if (!accept("-")) expect(":");
    copy_number(4);
  }
  void copy_address() {
    for (int i = 0; i < 4; ++i) {
      if (i) expect(".");
      copy_number(1);
    }
  }

  void other() {
    begin(number(UINT8_MAX));
    for (bool more = accept("="); more && _valid; more = accept(":")) copy_number(1);
  }

  /// Items up to `}`. The pointer goes to the `^`, or else past the last item. `+N` adds room for N more.
  template <typename Item>
  void list(int item_size, Item item) {
    bool pointed = false;
    for (bool first = true; _valid && !accept("}"); first = false) {
      if (!pointed && accept("^")) {
        point_here();
        pointed = true;
        if (accept("}")) break;
      } else if (!first) {
        expect(",");
      }
      item();
    }
    if (!pointed) point_here();
    if (!_text.starts_with("++") && accept("+")) _bytes.append_fill(0, item_size * number(most_option_bytes));
  }

  bool route(int kind) {
    begin(kind);
    put(0, 1);
    list(4, [this] { copy_address(); });
    return true;
  }

  bool timestamps(int kind) {
    begin(internet_timestamp);
    put(0, 2);
    list(kind == times_only ? 4 : 8, [&] {
      if (kind != times_only) copy_address();
      if (kind != times_only && !accept("=")) return put(0, 4);
      const uint32_t flag = accept("!") ? nonstandard_time : 0;
      put(flag | number(nonstandard_time - 1), 4);
    });
    _bytes.mutable_data()[_start + 3] = static_cast<char>((accept("++") ? number(15) << 4 : 0) | kind);
    return true;
  }

  std::string_view _text;
  String _bytes;
  int _start = 0;  // of the present option
  bool _valid = true;
};

}  // namespace

String ip_options_text(std::string_view bytes) { return options_text(bytes, ip_option_text); }
String tcp_options_text(std::string_view bytes) { return options_text(bytes, tcp_option_text); }

String select_tcp_options(std::string_view bytes, Style style) {
  const auto options = split_options(bytes);
  if (!options || style == Style::tcp_options) return String(bytes);
  String selected;
  for (const Option& option : *options)
    if (style == Style::tcp_options_but_time ? option[0] != tcp_timestamp
                                             : option[0] == sack || option[0] == sack_permitted)
      selected += String(option.bytes);
  return selected;
}

std::optional<String> parse_ip_options(std::string_view text) {
  OptionParser parser(text);
  return parser.parse([&] { return parser.ip_option(); });
}

std::optional<String> parse_tcp_options(std::string_view text) {
  // Click makes an option of each SACK block. They share one only where they would not fit otherwise.
  for (const bool merge_sacks : {false, true}) {
    OptionParser parser(text);
    if (auto bytes = parser.parse([&] { return parser.tcp_option(merge_sacks); })) return bytes;
  }
  return std::nullopt;
}

}  // namespace flowkeel::driver::summary
