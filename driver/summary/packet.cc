#include "driver/summary/packet.hh"

#include <clicknet/icmp.h>
#include <clicknet/ip.h>
#include <openssl/evp.h>

#include <click/packet_anno.hh>

#include "driver/summary/options.hh"

namespace flowkeel::driver::summary {
namespace {

constexpr uint32_t ethernet_size = 14, bare_ip_size = 20, bare_tcp_size = 20, udp_size = 8;
constexpr int icmp_timestamp = 13, icmp_timestamp_reply = 14, icmp_information_reply = 16;

bool is_like_udp(int protocol) { return protocol == IPPROTO_UDP || protocol == IPPROTO_UDPLITE; }

/// Whether a transport header, of which `start` holds the first two bytes, has the fields of `place`.
bool transport_has(Place place, int protocol, const unsigned char* start) {
  const bool icmp = protocol == IPPROTO_ICMP;
  switch (place) {
    case Place::ports:
      return protocol == IPPROTO_TCP || protocol == IPPROTO_DCCP || is_like_udp(protocol);
    case Place::tcp:
      return protocol == IPPROTO_TCP;
    case Place::udp:
      return protocol == IPPROTO_UDP;
    case Place::icmp_query:
      return icmp && (start[0] == ICMP_ECHO || start[0] == ICMP_ECHOREPLY ||
                      (start[0] >= icmp_timestamp && start[0] <= icmp_information_reply));
    case Place::icmp_needfrag:
      return icmp && start[0] == ICMP_UNREACH && start[1] == ICMP_UNREACH_NEEDFRAG;
    default:
      return icmp && place == Place::icmp;
  }
}

std::string_view as_text(std::span<const unsigned char> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Lays out the headers of one record.
class PacketMaker {
 public:
  PacketMaker(const Record& record, uint8_t protocol, uint32_t link_size) : _record(record) {
    _ip[0] = 0x45;
    _ip[8] = 100;  // time to live
    _ip[9] = protocol;
    store(Place::ip, _ip);
    _ip_size = add_options(Place::ip_options, _ip, bare_ip_size, (_ip[0] & 0xF) * 4);
    _ip[0] = 0x40 | _ip_size / 4;
    if (const Value* payload = find(Place::payload)) _payload = payload->bytes;
    const auto payload_length = number_at(record, Place::payload_length);
    const auto ip_length = number_at(record, Place::ip_length);
    _payload_length = std::max<uint64_t>(payload_length.value_or(0), _payload.length());

    if (IP_FIRSTFRAG(header())) {
      _protocol = _ip[9];
      // Both lengths together give the size of a TCP header whose options were not recorded.
      const bool both = ip_length && (payload_length || _payload);
      lay_out_transport(both ? *ip_length - _ip_size - _payload_length : 0);
    }
    _length = _ip_size + std::max<uint64_t>(_payload_offset + _payload_length, _transport_size);
    // With no other length to go by, the packet fills its frame.
    if (const auto wire = number_at(record, Place::wire_length); wire && !payload_length && !_payload)
      _length = std::max(_length + link_size, *wire) - link_size;
    _length = ip_length.value_or(_length);
    header()->ip_len = htons(std::min<uint64_t>(_length, UINT16_MAX));
    if (_protocol == IPPROTO_UDP && !find(Place::udp) && _length >= _ip_size)
      for (const int i : {0, 1}) _transport[5 - i] = (ntohs(header()->ip_len) - _ip_size) >> 8 * i;
  }

  /// The IP packet, cut at the length that it claims.
  String bytes(bool checksum) {
    String rest(_transport, static_cast<int>(_transport_size));
    rest += _payload.substring(static_cast<int>(_transport_size - _payload_offset));
    const int room = std::max(ntohs(header()->ip_len) - static_cast<int>(_ip_size), 0);
    if (checksum) rest.append_fill(0, std::max(room - rest.length(), 0));
    rest = rest.substring(0, room);
    if (checksum) set_checksums(rest);
    return String(_ip, static_cast<int>(_ip_size)) + rest;
  }
  uint64_t length() const { return _length; }
  uint32_t ip_size() const { return _ip_size; }

 private:
  click_ip* header() { return reinterpret_cast<click_ip*>(_ip); }

  const Value* find(Place place) const {
    for (auto entry = _record.rbegin(); entry != _record.rend(); ++entry)
      if (entry->first->place == place) return &entry->second;
    return nullptr;
  }

  void store(Place place, unsigned char* bytes) const {
    for (const auto& [field, value] : _record)
      if (field->place == place) field->store(bytes, value.number);
  }

  uint32_t add_options(Place place, unsigned char* bytes, uint32_t bare_size, uint32_t claimed_size) const {
    const Value* options = find(place);
    const uint32_t length = options ? options->bytes.length() : 0;
    if (length) memcpy(bytes + bare_size, options->bytes.data(), length);
    return std::max(bare_size + (length + 3) / 4 * 4, claimed_size);
  }

  void lay_out_transport(uint64_t implied_size) {
    // A dump counts the header of other protocols as payload.
    const bool header_is_payload = _protocol != IPPROTO_TCP && !is_like_udp(_protocol);
    if (header_is_payload) _payload.view().copy(reinterpret_cast<char*>(_transport), sizeof _transport);
    for (const Place place :
         {Place::ports, Place::tcp, Place::udp, Place::icmp, Place::icmp_query, Place::icmp_needfrag})
      if (transport_has(place, _protocol, _transport)) store(place, _transport);

    if (_protocol == IPPROTO_TCP) {
      uint32_t claimed = (_transport[12] >> 4) * 4;
      if (!claimed && implied_size % 4 == 0 && implied_size <= sizeof _transport) claimed = implied_size;
      _transport_size = add_options(Place::tcp_options, _transport, bare_tcp_size, claimed);
      _transport[12] = _transport_size / 4 << 4 | (_transport[12] & 0xF);
    } else if (_protocol == IPPROTO_ICMP) {
      _transport_size = _transport[0] == icmp_timestamp || _transport[0] == icmp_timestamp_reply ? 20 : 8;
    } else {
      _transport_size = is_like_udp(_protocol) ? udp_size : _protocol == IPPROTO_DCCP ? 12 : 0;
    }
    _payload_offset = header_is_payload ? 0 : _transport_size;
  }

  void set_checksums(String& rest) {
    header()->ip_sum = 0;
    header()->ip_sum = click_in_cksum(_ip, static_cast<int>(_ip_size));
    const int at = _protocol == IPPROTO_TCP    ? 16
                   : _protocol == IPPROTO_UDP  ? 6
                   : _protocol == IPPROTO_ICMP ? 2
                                               : -1;
    if (at < 0 || IP_ISFRAG(header()) || rest.length() < static_cast<int>(_transport_size)) return;
    memset(rest.mutable_data() + at, 0, 2);
    uint16_t sum = click_in_cksum(rest.udata(), rest.length());
    if (_protocol != IPPROTO_ICMP) sum = click_in_cksum_pseudohdr(sum, header(), rest.length());
    if (_protocol == IPPROTO_UDP && !sum) sum = UINT16_MAX;  // RFC 768
    memcpy(rest.mutable_data() + at, &sum, 2);
  }

  const Record& _record;
  alignas(click_ip) unsigned char _ip[bare_ip_size + most_option_bytes] = {};
  unsigned char _transport[bare_tcp_size + most_option_bytes] = {};
  uint32_t _ip_size = 0, _transport_size = 0, _payload_offset = 0;
  uint64_t _length = 0, _payload_length = 0;
  int _protocol = -1;
  String _payload;
};

void annotate(Packet* packet, Place place, uint64_t number) {
  const auto value = static_cast<int64_t>(number);
  Timestamp& time = packet->timestamp_anno();
  if (place == Place::timestamp) time = Timestamp::make_nsec(value);
  if (place == Place::seconds) time = Timestamp::make_nsec(value, time.nsec());
  if (place == Place::microseconds) time = Timestamp::make_usec(time.sec(), number);
  if (place == Place::total_microseconds) time = Timestamp::make_usec(value);
  if (place == Place::first_timestamp) SET_FIRST_TIMESTAMP_ANNO(packet, Timestamp::make_nsec(value));
  if (place == Place::count) SET_EXTRA_PACKETS_ANNO(packet, number ? number - 1 : 0);
  if (place == Place::paint) SET_PAINT_ANNO(packet, number);
  if (place == Place::aggregate) SET_AGGREGATE_ANNO(packet, number);
}

}  // namespace

Dissection::Dissection(const Packet* packet, bool use_extra_length, bool careful_about_truncation)
    : _packet(packet),
      _extra_length(use_extra_length ? EXTRA_LENGTH_ANNO(packet) : 0),
      _payload(packet->data(), packet->length()),
      _ip_length(uint64_t{packet->length()} + _extra_length),
      _payload_length(_ip_length) {
  find_ip(careful_about_truncation);
}

void Dissection::find_ip(bool careful_about_truncation) {
  const int captured = _packet->has_network_header() ? _packet->network_length() : -1;
  if (captured < static_cast<int>(bare_ip_size)) {
    _fault = captured < 0 ? "no IP header" : "truncated IP header";
    return;
  }
  const unsigned char* ip = _packet->network_header();
  const int version = ip[0] >> 4, words = ip[0] & 0xF, size = words * 4;
  const int claimed = static_cast<int>(load_big_endian(ip + 2, 2));
  _fault = version != 4      ? "IP version " + String(version)
           : words < 5       ? "IP header length " + String(words)
           : claimed < size  ? "IP length " + String(claimed)
           : captured < size ? "truncated IP header"
                             : "";
  if (_fault) return;

  const uint64_t on_wire = uint64_t{_extra_length} + captured;
  _ip_length = claimed == UINT16_MAX ? std::max<uint64_t>(claimed, on_wire) : claimed;
  if (careful_about_truncation && on_wire < _ip_length)
    _fault = "truncated IP missing " + String(_ip_length - on_wire);
  _ip = {ip, std::min<size_t>(captured, _ip_length)};
  _payload = _ip.subspan(size);
  _payload_length = _ip_length - size;
  if (!(load_big_endian(ip + 6, 2) & IP_OFFMASK)) find_transport(_payload_length);
}

void Dissection::find_transport(uint32_t length) {
  _protocol = _ip[9];
  _transport = _payload;
  uint32_t size = is_like_udp(_protocol) ? udp_size : 0;
  if (_protocol == IPPROTO_TCP) {
    const uint32_t words = _transport.size() > 12 ? _transport[12] >> 4 : 5;
    size = std::max(words * 4, bare_tcp_size);
    if (words >= 5 && size <= length) _tcp_header_length = size;
    if (words < 5 && !_fault) _fault = "TCP header length " + String(words);
  }
  if (size > length && !_fault)
    _fault = _protocol == IPPROTO_TCP ? "truncated TCP header" : "truncated UDP header";
  _payload = _payload.subspan(std::min<size_t>(size, _payload.size()));
  _payload_length -= std::min(size, length);
}

Dissection::Bytes Dissection::header(Place place) const {
  if (place == Place::ip) return _ip;
  if (place == Place::ethernet) {
    const unsigned char* mac = _packet->has_mac_header() ? _packet->mac_header() : _packet->data();
    const ptrdiff_t size =
        (_packet->has_network_header() ? _packet->network_header() : _packet->end_data()) - mac;
    const bool found = _packet->has_mac_header() ? size >= ethernet_size
                                                 : _packet->has_network_header() && size == ethernet_size;
    return found ? Bytes(mac, ethernet_size) : Bytes();
  }
  if (_transport.size() < 2 || !transport_has(place, _protocol, _transport.data())) return {};
  return place == Place::tcp && !_tcp_header_length ? Bytes() : _transport;
}

std::optional<Value> Dissection::payload_value(const Field& field) const {
  if (_payload.size() < _payload_length) return std::nullopt;
  if (field.place == Place::payload) return Value{0, String(as_text(_payload))};
  unsigned char digest[16];
  if (!EVP_Digest(_payload.data(), _payload.size(), digest, nullptr, EVP_md5(), nullptr)) return std::nullopt;
  return Value{0, String(digest, sizeof digest)};
}

std::optional<Value> Dissection::value(const Field& field) const {
  if (field.is_header_bits()) {
    const Bytes bytes = header(field.place);
    if (static_cast<int>(bytes.size()) < field.offset + field.size) return std::nullopt;
    return Value{field.load(bytes.data())};
  }
  const Timestamp& time = _packet->timestamp_anno();
  const auto number = [](auto value) { return Value{static_cast<uint64_t>(value)}; };
  switch (field.place) {
    case Place::timestamp:
      return number(time.nsecval());
    case Place::seconds:
      return number(time.sec());
    case Place::microseconds:
      return number(time.usec());
    case Place::total_microseconds:
      return number(time.usecval());
    case Place::first_timestamp:
      return number(FIRST_TIMESTAMP_ANNO(_packet).nsecval());
    case Place::count:
      return number(uint64_t{EXTRA_PACKETS_ANNO(_packet)} + 1);
    case Place::paint:
      return number(PAINT_ANNO(_packet));
    case Place::aggregate:
      return number(AGGREGATE_ANNO(_packet));
    case Place::wire_length:
      return number(uint64_t{_packet->length()} + _extra_length);
    case Place::ip_length:
      return number(_ip_length);
    case Place::capture_length:
      return number(_ip.empty() ? _packet->length() : _ip.size());
    case Place::payload_length:
      return number(_payload_length);
    case Place::ip_options:
      if (_ip.empty()) return std::nullopt;
      return Value{0, String(as_text(_ip.first((_ip[0] & 0xF) * 4).subspan(bare_ip_size)))};
    case Place::tcp_options:
      if (!_tcp_header_length || _transport.size() < _tcp_header_length) return std::nullopt;
      return Value{0, select_tcp_options(as_text(_transport.first(_tcp_header_length).subspan(bare_tcp_size)),
                                         field.style)};
    default:
      return payload_value(field);
  }
}

std::optional<uint64_t> number_at(const Record& record, Place place) {
  std::optional<uint64_t> number;
  for (const auto& [field, value] : record)
    if (field->place == place) number = value.number;
  return number;
}

Packet* make_packet(const Record& record, uint8_t default_protocol, bool checksum) {
  unsigned char ethernet[ethernet_size] = {};
  ethernet[12] = 0x08;
  uint32_t link_size = 0, ip_size = 0;
  bool has_ip = false;
  for (const auto& [field, value] : record) {
    has_ip |= field->place >= Place::ip;
    if (field->place != Place::ethernet) continue;
    field->store(ethernet, value.number);
    link_size = ethernet_size;
  }

  String bytes(ethernet, static_cast<int>(link_size));
  uint64_t length = number_at(record, Place::wire_length).value_or(0);
  if (has_ip) {
    PacketMaker maker(record, default_protocol, link_size);
    bytes += maker.bytes(checksum);
    ip_size = maker.ip_size();
    length = std::max(length, link_size + maker.length());
  }
  Packet* packet = Packet::make(bytes.data(), bytes.length());
  if (!packet) return nullptr;
  if (link_size) packet->set_mac_header(packet->data());
  if (has_ip) {
    packet->set_network_header(packet->data() + link_size, ip_size);
    packet->set_dst_ip_anno(IPAddress(packet->network_header() + 16));
  }
  SET_EXTRA_LENGTH_ANNO(packet, length - std::min<uint64_t>(length, packet->length()));
  for (const auto& [field, value] : record) annotate(packet, field->place, value.number);
  return packet;
}

}  // namespace flowkeel::driver::summary
