// The fields of an IP summary dump: their names, their places in a packet, and their text and binary forms.
#pragma once
#include <bit>
#include <click/string.hh>
#include <optional>

namespace flowkeel::driver::summary {

enum class Place : uint8_t {
  // Annotations.
  timestamp,
  seconds,
  microseconds,
  total_microseconds,
  first_timestamp,
  count,
  paint,
  aggregate,
  wire_length,
  // Bits of a header. The ICMP header's second word depends on its type.
  ethernet,
  ip,
  ports,
  tcp,
  udp,
  icmp,
  icmp_query,
  icmp_needfrag,
  // Other parts of an IP packet.
  ip_length,
  capture_length,
  ip_options,
  tcp_options,
  payload,
  payload_length,
  payload_digest,
};

enum class Style : uint8_t {
  number,
  swapped_number,  // in binary, the low word comes first
  time,
  nanosecond_time,
  direction,
  ethernet,
  address,
  protocol,
  fragment_kind,
  fragment_offset,
  ecn,
  tcp_flags,
  icmp_type,
  icmp_type_name,
  icmp_code,
  icmp_code_name,
  ip_options,
  tcp_options,
  tcp_options_but_time,
  tcp_options_of_sack,
  quoted,
  digest,
  hex_digest,
};

struct Field {
  static constexpr int counted = -1, text_only = -2;

  std::string_view names;  // the usual one first
  Place place;
  Style style;
  int binary_size;
  // For bits of a header: `size` bytes at `offset` hold value / `unit` under `mask`.
  int offset = 0, size = 0;
  uint64_t mask = ~uint64_t{0};
  int unit = 1;

  String name() const { return String(names.substr(0, names.find(' '))); }
  bool is_header_bits() const { return size != 0; }
  uint64_t load(const unsigned char* header) const;
  void store(unsigned char* header, uint64_t value) const;
};

/// Times are in nanoseconds. Options, payloads and digests are bytes; all else is a number.
struct Value {
  uint64_t number = 0;
  String bytes{};
};

/// The name may be quoted, with spaces for underscores. Null if there is no such field.
const Field* find_field(const String& name);
/// "unknown field 'NAME'", with a hint.
String unknown_field(const String& name);

/// The names of ICMP codes depend on the packet's `icmp_type`.
String to_text(const Field& field, const Value& value, int icmp_type);
std::optional<Value> from_text(const Field& field, const String& text, int icmp_type);
void append_binary(const Field& field, const Value& value, String& record);
/// Takes the field from the front of `record`. Empty if that is too short.
std::optional<Value> from_binary(const Field& field, std::string_view& record);

inline uint64_t load_big_endian(const void* bytes, int size) {
  uint64_t value = 0;
  for (int i = 0; i < size; ++i) value = value << 8 | static_cast<const unsigned char*>(bytes)[i];
  return value;
}

inline void append_big_endian(String& bytes, uint64_t value, int size) {
  while (size--) bytes += static_cast<char>(value >> (8 * size));
}

}  // namespace flowkeel::driver::summary
