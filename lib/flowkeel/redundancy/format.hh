// What the two ends of redundancy elimination send. docs/redundancy.md explains it.
//
// A packet keeps its IP header, with the protocol kProtocol. A Header follows, and then:
//   kWhole  the payload
//   kCoded  the receiver (4), the payload's XXH3 (8), and to the end: a length (2) and that many bytes, then a length (2)
//           and the position (4) of as many in the cache
//   kAck    the receiver (4), and to the end: a position (4) and a length (4)
#pragma once

#include <flowkeel/net/hash.hh>
#include <flowkeel/net/headers.hh>
#include <flowkeel/state/codec.hh>

#include <vector>

namespace flowkeel::redundancy {

using Buffer = std::vector<uint8_t>;

inline constexpr uint8_t kProtocol = 253;  // RFC 3692
inline constexpr uint8_t kVersion = 1;
inline constexpr unsigned kLeastBits = 18, kMostBits = 30;  // of a cache's size

enum class Kind : uint8_t { kWhole, kCoded, kAck };

struct Header {
  uint8_t version = kVersion;
  Kind kind = Kind::kWhole;
  uint8_t bits = 0;
  uint8_t protocol = 0;
  uint32_t stream = 0;    // names one life of an encoder
  uint32_t position = 0;  // of this payload, among all that it has sent

  void describe(auto& field) {
    field("version", version);
    field("kind", kind);
    field("bits", bits);
    field("protocol", protocol);
    field("stream", stream);
    field("position", position);
  }
};

template <class T>
void add(Buffer& out, const T& value) {
  out.resize(out.size() + codec::size<T>());
  Writer writer(&out[out.size() - codec::size<T>()]);
  codec::write(writer, value);
}

inline void add_bytes(Buffer& out, Bytes bytes) { out.insert(out.end(), bytes.begin(), bytes.end()); }

// Makes the IP header at its start fit.
inline void finish(Buffer& packet, uint8_t protocol) {
  packet[ip::kProtocol] = protocol;
  store(&packet[ip::kLength], Be16::of(packet.size()));
  set_checksum(std::span(packet).first(ip::header_size(packet.data())), ip::kChecksum);
}

// Of a packet whose lengths have been checked.
inline Bytes header_of(Bytes packet) { return packet.first(ip::header_size(packet.data())); }
inline Bytes payload_of(Bytes packet) {
  return packet.first(ip::length(packet.data())).subspan(header_of(packet).size());
}

}  // namespace flowkeel::redundancy
