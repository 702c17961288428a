// Cuts test packets into fragments, with none of the library's code.
#pragma once

#include "tests/support/packets6.hh"

namespace flowkeel::test {

// A packet that has no options or extension headers, as a reassembler returns it.
inline Buffer identified(Buffer packet, uint16_t id) {
  if (!is_ipv6(packet)) {
    put16(packet, 4, id);
    return resealed(packet);
  }
  packet = with_extension(packet, ip6::kFragment, Buffer(6));
  put16(packet, 46, id);
  return packet;
}

inline size_t headers_of(const Buffer& whole) { return is_ipv6(whole) ? 48 : 20; }

// The fragment of an identified() packet that has these bytes of its payload.
inline Buffer piece(const Buffer& whole, size_t from, size_t to) {
  auto payload = whole.begin() + headers_of(whole);
  Buffer packet(whole.begin(), payload);
  packet.insert(packet.end(), payload + from, payload + to);
  bool more = payload + to != whole.end();
  if (is_ipv6(whole)) {
    put16(packet, 4, packet.size() - 40);
    put16(packet, 42, from | (more ? 1 : 0));
    return packet;
  }
  put16(packet, 2, packet.size());
  return with_fragment_field(packet, from / 8 | (more ? ip::kMoreFragments : 0));
}

// Fragments with `step` bytes of payload each.
inline std::vector<Buffer> pieces(const Buffer& whole, size_t step) {
  std::vector<Buffer> all;
  size_t size = whole.size() - headers_of(whole);
  for (size_t at = 0; at < size; at += step) all.push_back(piece(whole, at, std::min(at + step, size)));
  return all;
}

}  // namespace flowkeel::test
