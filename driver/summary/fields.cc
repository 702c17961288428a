#include "driver/summary/fields.hh"

#include <clicknet/ip.h>

#include <algorithm>
#include <click/nameinfo.hh>
#include <click/straccum.hh>
#include <map>

#include "driver/api/suggest.hh"
#include "driver/summary/options.hh"

namespace flowkeel::driver::summary {
namespace {

constexpr uint64_t all_bits = ~uint64_t{0};

// A reader takes fields in this order, so one may depend on those before it.
constexpr Field all_fields[] = {
    {"timestamp ts utimestamp", Place::timestamp, Style::time, 8},
    {"ntimestamp", Place::timestamp, Style::nanosecond_time, 8},
    {"ts_sec sec", Place::seconds, Style::number, 4},
    {"ts_usec usec", Place::microseconds, Style::number, 4},
    {"ts_usec1 usec1", Place::total_microseconds, Style::swapped_number, 8},
    {"first_timestamp first_ts first_utimestamp", Place::first_timestamp, Style::time, 8},
    {"first_ntimestamp", Place::first_timestamp, Style::nanosecond_time, 8},
    {"count pkt_count packet_count", Place::count, Style::number, 4},
    {"direction", Place::paint, Style::direction, 1},
    {"link", Place::paint, Style::number, 1},
    {"paint", Place::paint, Style::number, 1},
    {"aggregate agg", Place::aggregate, Style::number, 4},
    {"wire_len", Place::wire_length, Style::number, 4},
    {"eth_dst", Place::ethernet, Style::ethernet, 6, 0, 6},
    {"eth_src", Place::ethernet, Style::ethernet, 6, 6, 6},
    {"ip_hl", Place::ip, Style::number, 1, 0, 1, 0x0F, 4},
    {"ip_tos tos", Place::ip, Style::number, 1, 1, 1},
    {"ip_dscp", Place::ip, Style::number, 1, 1, 1, 0xFC},
    {"ip_ecn", Place::ip, Style::ecn, 1, 1, 1, 0x03},
    {"ip_id id", Place::ip, Style::number, 2, 4, 2},
    {"ip_frag frag", Place::ip, Style::fragment_kind, 1, 6, 2},
    {"ip_fragoff fragoff", Place::ip, Style::fragment_offset, 2, 6, 2},
    {"ip_ttl ttl", Place::ip, Style::number, 1, 8, 1},
    {"ip_proto proto ip_p", Place::ip, Style::protocol, 1, 9, 1},
    {"ip_sum", Place::ip, Style::number, 2, 10, 2},
    {"ip_src src", Place::ip, Style::address, 4, 12, 4},
    {"ip_dst dst", Place::ip, Style::address, 4, 16, 4},
    {"ip_len len length", Place::ip_length, Style::number, 4},
    {"ip_capture_len", Place::capture_length, Style::number, 4},
    {"ip_opt", Place::ip_options, Style::ip_options, Field::counted},
    {"sport", Place::ports, Style::number, 2, 0, 2},
    {"dport", Place::ports, Style::number, 2, 2, 2},
    {"tcp_seq tcp_seqno", Place::tcp, Style::number, 4, 4, 4},
    {"tcp_ack tcp_ackno", Place::tcp, Style::number, 4, 8, 4},
    {"tcp_off", Place::tcp, Style::number, 1, 12, 1, 0xF0, 4},
    {"tcp_flags", Place::tcp, Style::tcp_flags, 1, 12, 2, 0x1FF},
    {"tcp_window tcp_win", Place::tcp, Style::number, 2, 14, 2},
    {"tcp_urp", Place::tcp, Style::number, 2, 18, 2},
    {"tcp_sack", Place::tcp_options, Style::tcp_options_of_sack, Field::counted},
    {"tcp_ntopt", Place::tcp_options, Style::tcp_options_but_time, Field::counted},
    {"tcp_opt", Place::tcp_options, Style::tcp_options, Field::counted},
    {"udp_len", Place::udp, Style::number, 4, 4, 2},
    {"icmp_type", Place::icmp, Style::icmp_type, 1, 0, 1},
    {"icmp_type_name", Place::icmp, Style::icmp_type_name, 1, 0, 1},
    {"icmp_code", Place::icmp, Style::icmp_code, 1, 1, 1},
    {"icmp_code_name", Place::icmp, Style::icmp_code_name, 1, 1, 1},
    {"icmp_flowid", Place::icmp_query, Style::number, 2, 4, 2},
    {"icmp_seq", Place::icmp_query, Style::number, 2, 6, 2},
    {"icmp_nextmtu", Place::icmp_needfrag, Style::number, 2, 6, 2},
    {"payload", Place::payload, Style::quoted, Field::text_only},
    {"payload_len payload_length", Place::payload_length, Style::number, 4},
    {"payload_md5", Place::payload_digest, Style::digest, 16},
    {"payload_md5_hex", Place::payload_digest, Style::hex_digest, 16},
};

constexpr std::string_view tcp_flag_letters = "FSRPAUECN";
constexpr const char* ecn_names[] = {"no", "ect1", "ect2", "ce"};
/// `ip_frag` does not say where a later fragment starts.
constexpr uint64_t some_fragment_offset = 800 / 8;

char fragment_kind(uint64_t bits) {
  return bits & IP_OFFMASK ? 'f' : bits & IP_MF ? 'F' : bits & IP_DF ? '!' : '.';
}

std::optional<uint64_t> fragment_bits(std::string_view kind) {
  for (const uint64_t bits : {uint64_t{0}, uint64_t{IP_DF}, uint64_t{IP_MF}, some_fragment_offset})
    if (kind.size() == 1 && kind[0] == fragment_kind(bits)) return bits;
  return std::nullopt;
}

String name_or_number(uint32_t type, uint64_t number) {
  const String name = NameInfo::revquery_int(type, nullptr, static_cast<int32_t>(number));
  return name ? name : String(number);
}

String digest_text(const String& digest) {
  constexpr char alphabet[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@";
  String text;
  // Six bits at a time, from the low end of the first byte. The string's NUL pads the last.
  for (int bit = 0; bit < 8 * digest.length(); bit += 6)
    text += alphabet[(digest.udata()[bit / 8] | digest.udata()[bit / 8 + 1] << 8) >> bit % 8 & 63];
  return text;
}

std::optional<uint64_t> decimal(const String& text) {
  uint64_t number = 0;
  const bool hexadecimal = text.starts_with("0x");
  return IntArg(hexadecimal ? 16 : 10).parse(text, number) ? std::optional(number) : std::nullopt;
}

std::optional<uint64_t> named_number(uint32_t type, const String& text) {
  uint32_t number = 0;
  return NameInfo::query(type, nullptr, text, &number, sizeof number) ? number : decimal(text);
}

std::optional<uint64_t> parse_fragment_offset(String text) {
  uint64_t flags = 0;
  for (; text && (text.back() == '+' || text.back() == '!'); text = text.substring(0, -1))
    flags |= text.back() == '+' ? IP_MF : IP_DF;
  const auto offset = decimal(text);
  if (!offset || *offset % 8 || *offset / 8 > IP_OFFMASK) return std::nullopt;
  return flags | *offset / 8;
}

std::optional<uint64_t> parse_tcp_flags(const String& text) {
  if (text == ".") return 0;
  uint64_t flags = 0;
  for (const char letter : text) {
    const size_t bit = tcp_flag_letters.find(letter == 'X'                    ? 'E'
                                             : letter == 'W' || letter == 'Y' ? 'C'
                                                                              : letter);
    if (bit == std::string_view::npos) return decimal(text);
    flags |= 1U << bit;
  }
  return flags;
}

std::optional<uint64_t> parse_number(const Field& field, const String& text, int icmp_type) {
  switch (field.style) {
    case Style::time:
    case Style::nanosecond_time:
      if (Timestamp time; TimestampArg().parse(text, time)) return time.nsecval();
      return std::nullopt;
    case Style::direction:
      return text == ">" || text == "L" ? 0 : text == "<" || text == "R" || text == "X" ? 1 : decimal(text);
    case Style::ethernet:
      if (EtherAddress address; EtherAddressArg::parse(text, address))
        return load_big_endian(address.data(), 6);
      return std::nullopt;
    case Style::address:
      if (IPAddress address; IPAddressArg::parse(text, address)) return ntohl(address.addr());
      return std::nullopt;
    case Style::protocol:
      if (text == "T") return IPPROTO_TCP;
      if (text == "U") return IPPROTO_UDP;
      if (text == "I") return IPPROTO_ICMP;
      if (const auto number = decimal(text)) return number;
      return named_number(NameInfo::T_IP_PROTO, text.lower());
    case Style::fragment_kind:
      return fragment_bits(text.view());
    case Style::fragment_offset:
      return parse_fragment_offset(text);
    case Style::ecn:
      for (int bits = 0; bits < 4; ++bits)
        if (text == ecn_names[bits]) return bits;
      return decimal(text);
    case Style::tcp_flags:
      return parse_tcp_flags(text);
    case Style::icmp_type:
    case Style::icmp_type_name:
      return named_number(NameInfo::T_ICMP_TYPE, text);
    case Style::icmp_code:
    case Style::icmp_code_name:
      return named_number(NameInfo::T_ICMP_CODE + icmp_type, text);
    default:
      return decimal(text);
  }
}

/// Empty if the number does not fit the field.
std::optional<Value> checked(const Field& field, std::optional<uint64_t> number) {
  const auto ones = [](int bytes) { return bytes >= 8 ? all_bits : (uint64_t{1} << 8 * bytes) - 1; };
  uint64_t most = ones(field.binary_size);
  if (field.is_header_bits())
    most = ((field.mask & ones(field.size)) >> std::countr_zero(field.mask)) * field.unit;
  if (field.place == Place::microseconds) most = 999'999;
  if (field.place == Place::total_microseconds) most = uint64_t{UINT32_MAX} * 1'000'000;
  if (!number || *number > most) return std::nullopt;
  // The two fields in words are header lengths.
  if (field.unit > 1 && (*number % field.unit || *number < 20)) return std::nullopt;
  return Value{*number};
}

std::map<String, const Field*> fields_by_name() {
  std::map<String, const Field*> by_name;
  for (const Field& field : all_fields)
    for (String names(field.names); names;) by_name[cp_shift_spacevec(names)] = &field;
  return by_name;
}

}  // namespace

uint64_t Field::load(const unsigned char* header) const {
  return ((load_big_endian(header + offset, size) & mask) >> std::countr_zero(mask)) * unit;
}

void Field::store(unsigned char* header, uint64_t value) const {
  uint64_t bits =
      (load_big_endian(header + offset, size) & ~mask) | (value / unit << std::countr_zero(mask) & mask);
  for (int i = size - 1; i >= 0; --i, bits >>= 8) header[offset + i] = static_cast<unsigned char>(bits);
}

const Field* find_field(const String& name) {
  String wanted = cp_unquote(name);
  std::replace(wanted.mutable_data(), wanted.mutable_data() + wanted.length(), ' ', '_');
  static const std::map<String, const Field*> by_name = fields_by_name();
  const auto found = by_name.find(wanted);
  return found == by_name.end() ? nullptr : found->second;
}

String unknown_field(const String& name) {
  Vector<String> known;
  for (const Field& field : all_fields) cp_spacevec(String(field.names), known);
  return "unknown field '" + name.substring(0, 80).printable() + "'" + suggest(name, known);
}

String to_text(const Field& field, const Value& value, int icmp_type) {
  const uint64_t number = value.number;
  StringAccum text;
  switch (field.style) {
    case Style::time:
    case Style::nanosecond_time:
      return Timestamp::make_nsec(static_cast<int64_t>(number)).unparse();
    case Style::direction:
      return number == 0 ? ">" : number == 1 ? "<" : String(number);
    case Style::ethernet:
      for (int shift = 40; shift >= 0; shift -= 8)
        text.snprintf(3, "%02X%s", static_cast<uint8_t>(number >> shift), shift ? "-" : "");
      return text.take_string();
    case Style::address:
      return IPAddress(htonl(number)).unparse();
    case Style::protocol:
      return number == IPPROTO_TCP    ? "T"
             : number == IPPROTO_UDP  ? "U"
             : number == IPPROTO_ICMP ? "I"
                                      : String(number);
    case Style::fragment_kind:
      return String(fragment_kind(number));
    case Style::fragment_offset:
      return String((number & IP_OFFMASK) * 8) + (number & IP_MF ? "+" : "") + (number & IP_DF ? "!" : "");
    case Style::ecn:
      return ecn_names[number & 3];
    case Style::tcp_flags:
      for (size_t bit = 0; bit < tcp_flag_letters.size(); ++bit)
        if (number >> bit & 1) text << tcp_flag_letters[bit];
      return text ? text.take_string() : ".";
    case Style::icmp_type_name:
      return name_or_number(NameInfo::T_ICMP_TYPE, number);
    case Style::icmp_code_name:
      return name_or_number(NameInfo::T_ICMP_CODE + icmp_type, number);
    case Style::ip_options:
      return ip_options_text(value.bytes.view());
    case Style::tcp_options:
    case Style::tcp_options_but_time:
    case Style::tcp_options_of_sack:
      return tcp_options_text(value.bytes.view());
    case Style::quoted:
      return cp_quote(value.bytes);
    case Style::digest:
      return digest_text(value.bytes);
    case Style::hex_digest:
      for (const char byte : value.bytes) text.snprintf(2, "%02x", static_cast<uint8_t>(byte));
      return text.take_string();
    default:
      return String(number);
  }
}

std::optional<Value> from_text(const Field& field, const String& text, int icmp_type) {
  std::optional<String> bytes;
  if (field.place == Place::ip_options)
    bytes = parse_ip_options(text.view());
  else if (field.place == Place::tcp_options)
    bytes = parse_tcp_options(text.view());
  else if (field.place == Place::payload)
    bytes = cp_unquote(text);
  else if (field.place == Place::payload_digest)
    bytes = String();  // no payload can be made from it
  else
    return checked(field, parse_number(field, text, icmp_type));
  return bytes ? std::optional(Value{0, *bytes}) : std::nullopt;
}

// Click writes the halves of `ntimestamp` and `ts_usec1` in the other order than its manual gives.

void append_binary(const Field& field, const Value& value, String& record) {
  uint64_t number = value.number;
  if (field.binary_size == Field::counted) record += static_cast<char>(value.bytes.length());
  if (field.binary_size == Field::counted || field.place == Place::payload_digest) {
    record += value.bytes;
    record.append_fill(0, std::max(field.binary_size - value.bytes.length(), 0));
    return;
  }
  const Timestamp time = Timestamp::make_nsec(static_cast<int64_t>(number));
  if (field.style == Style::time) number = time.sec() << 32 | time.usec();
  if (field.style == Style::nanosecond_time)
    number = uint64_t{time.nsec()} << 32 | static_cast<uint32_t>(time.sec());
  if (field.style == Style::swapped_number) number = std::rotl(number, 32);
  if (field.style == Style::fragment_kind) number = static_cast<unsigned char>(fragment_kind(number));
  append_big_endian(record, number, field.binary_size);
}

std::optional<Value> from_binary(const Field& field, std::string_view& record) {
  const bool counted = field.binary_size == Field::counted;
  if (record.empty() || field.binary_size == Field::text_only) return std::nullopt;
  const size_t size = counted ? 1 + load_big_endian(record.data(), 1) : field.binary_size;
  const std::string_view bytes = record.substr(0, size);
  record.remove_prefix(bytes.size());
  if (bytes.size() < size || (counted && size > 1 + most_option_bytes)) return std::nullopt;
  if (counted || field.place == Place::payload_digest) return Value{0, String(bytes.substr(counted))};

  const uint64_t number = load_big_endian(bytes.data(), field.binary_size);
  const uint64_t high = number >> 32, low = number & UINT32_MAX;
  if (field.style == Style::time) return Value{high * Timestamp::nsec_per_sec + low * 1000};
  if (field.style == Style::nanosecond_time) return Value{low * Timestamp::nsec_per_sec + high};
  if (field.style == Style::fragment_kind) return checked(field, fragment_bits(bytes));
  // Zero also stands for a field that the packet did not have.
  if (number == 0 && field.unit > 1) return Value{20};
  return checked(field, field.style == Style::swapped_number ? std::rotl(number, 32) : number);
}

}  // namespace flowkeel::driver::summary
