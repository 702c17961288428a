#include "driver/ip/partial_datagram.hh"

#include <click/straccum.hh>

#include "driver/standard/annotation.hh"

namespace flowkeel::driver {

bool PartialDatagram::plausible(const Datagram& fragment) {
  const size_t size = fragment.payload().size();
  return fragment.whole() && size > 0 && (size % 8 == 0 || !fragment.has_flag(ip::kMoreFragments)) &&
         fragment.fragment_offset() + fragment.length() <= UINT16_MAX;
}

bool PartialDatagram::add(const Packet* fragment) {
  const Datagram datagram(fragment);
  const size_t begin = datagram.fragment_offset(), end = begin + datagram.payload().size();
  const size_t known = _payload.size();
  const bool last = !datagram.has_flag(ip::kMoreFragments), leads = begin == 0 || _front.empty();
  const size_t header_size = leads ? datagram.header_size() : _front.size() - _header_at;
  if ((_has_end && end > known) || (last && end < known) || header_size + std::max(end, known) > UINT16_MAX)
    return false;

  if (leads) keep_front(fragment);
  if (end > known) {
    // Doubling would count up to twice the bytes against the limit.
    if (end > _payload.capacity()) _payload.reserve(last ? end : end + end / 8);
    _payload.resize(end);
  }
  std::ranges::copy(datagram.payload(), &_payload[begin]);
  cover({static_cast<uint16_t>(begin), static_cast<uint16_t>(end)});
  _has_end |= last;
  _longest = std::max<size_t>(_longest, datagram.length());
  _latest = fragment->timestamp_anno();
  return true;
}

void PartialDatagram::keep_front(const Packet* fragment) {
  const uint8_t *header = fragment->network_header(), *data = std::min(fragment->data(), header);
  const bool has_mac = fragment->has_mac_header() && fragment->mac_header() <= header;
  const uint8_t* start = has_mac ? std::min(data, fragment->mac_header()) : data;
  _front.assign(start, header + ip::header_size(header));
  _data_at = data - start;
  _mac_at = has_mac ? fragment->mac_header() - start : -1;
  _header_at = header - start;
  // The chain's bytes stay clear: the datagram depends on what every one of its fragments did to state.
  memcpy(_annotations, fragment->anno(), chain_anno_offset);
  _type = fragment->packet_type_anno();
}

void PartialDatagram::cover(Range range) {
  const auto first = std::ranges::lower_bound(_ranges, range.begin, {}, &Range::end);
  const auto after = std::ranges::upper_bound(_ranges, range.end, {}, &Range::begin);
  if (first != after) range = {std::min(range.begin, first->begin), std::max(range.end, (after - 1)->end)};
  _ranges.insert(_ranges.erase(first, after), range);
}

WritablePacket* PartialDatagram::assemble() const {
  WritablePacket* packet = Packet::make(_front.size() + _payload.size());
  if (!packet) return nullptr;
  std::ranges::copy(_payload, std::ranges::copy(_front, packet->data()).out);
  uint8_t* header = packet->data() + _header_at;
  store_be16(header + ip::kLength, ip::header_size(header) + _payload.size());
  // What never completed stays a fragment. Without its start it is not a first one, so no error is sent about
  // it (RFC 792).
  const uint16_t kept = _ranges[0].begin == 0 ? IP_RF | IP_DF : IP_RF | IP_DF | IP_OFFMASK;
  store_be16(header + ip::kFragment, (ip::fragment_field(header) & kept) | (complete() ? 0 : IP_MF));
  set_header_checksum(header);

  if (_mac_at >= 0) packet->set_mac_header(packet->data() + _mac_at);
  packet->set_network_header(header, ip::header_size(header));
  packet->pull(_data_at);
  memcpy(packet->anno(), _annotations, sizeof _annotations);
  SET_EXTRA_LENGTH_ANNO(packet, 0);
  packet->set_packet_type_anno(_type);
  packet->set_timestamp_anno(_latest);
  return packet;
}

String PartialDatagram::unparse() const {
  StringAccum text;
  for (const Range& range : _ranges) text << (text ? " " : "") << range.begin << '-' << range.end;
  return text.take_string();
}

}  // namespace flowkeel::driver
