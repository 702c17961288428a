// One end of a link that eliminates redundancy in both directions.
#pragma once

#include <flowkeel/redundancy/decoder.hh>
#include <flowkeel/redundancy/encoder.hh>

namespace flowkeel::redundancy {

struct LinkEnd {
  struct Arrival {
    Drop drop = Drop::kNone;
    Bytes packet{};  // empty for an acknowledgment; valid until the next call
  };

  [[nodiscard]] bool allocate(unsigned bits, uint64_t seed) {
    return encoder.allocate(bits, seed) && decoder.allocate(bits, seed);
  }

  // What to send in its place; valid until the next call.
  Bytes send(Bytes packet) { return encoder.encode(packet, scratch) ? Bytes(scratch) : packet; }

  Arrival receive(Bytes packet) {
    if (ip::check_lengths(packet) != Drop::kNone || packet[ip::kProtocol] != kProtocol ||
        ip::is_fragment(packet.data()))
      return {Drop::kNone, packet};
    Reader in(payload_of(packet));
    const auto header = codec::read<Header>(in);
    if (!in.ok() || header.version != kVersion) return {in.ok() ? Drop::kUnsupported : Drop::kTruncated};
    if (header.kind == Kind::kAck) {
      encoder.take_ack(header, in);
      return {};
    }
    const Drop drop = decoder.decode(packet, header, in, scratch);
    return {drop, drop == Drop::kNone ? Bytes(scratch) : Bytes()};
  }

  Bytes acknowledge(Ipv4 from, Ipv4 to) {
    decoder.write_ack(from, to, scratch);
    return scratch;
  }

  Encoder encoder;
  Decoder decoder;
  Buffer scratch;
};

}  // namespace flowkeel::redundancy
