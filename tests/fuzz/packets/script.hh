// Reads a fuzzer's input as a series of packets, each a sound one with some bytes changed.
#pragma once

#include "tests/support/packets6.hh"
#include "tests/support/rig.hh"

#include <fuzzer/FuzzedDataProvider.h>

namespace flowkeel::test {

using Script = FuzzedDataProvider;

inline const End6 kInside6{address6("fd00:1::1"), 5000}, kOutside6{address6("fd00:2::1"), 80};

// Every kind of packet, both ways, between two ends.
template <class AnyEnd>
void add_samples(std::vector<Buffer>& samples, const AnyEnd& one, const AnyEnd& other) {
  constexpr bool kSix = std::is_same_v<AnyEnd, End6>;
  for (auto [from, to] : {std::pair{one, other}, {other, one}}) {
    for (uint8_t flags : {kSyn, static_cast<uint8_t>(kSyn | kAck), kAck, kFinAck, kRst})
      samples.push_back(tcp_packet(from, to, flags, Buffer(12, 1)));
    samples.push_back(udp_packet(from, to, Buffer(24)));
    for (uint8_t type : {kSix ? 128 : 8, kSix ? 129 : 0, kSix ? 139 : 13}) {
      samples.push_back(icmp_packet(from.host, to.host, type, from.port));
      samples.push_back(error_packet(to.host, samples.back()));
    }
    samples.push_back(error_packet(from.host, udp_packet(to, from)));
    samples.push_back(error_packet(from.host, tcp_packet(to, from, kSyn)));
    if constexpr (kSix) {
      for (uint8_t kind : {ip6::kHopByHop, ip6::kFragment, ip6::kDestinationOptions})
        samples.push_back(with_extension(udp_packet(from, to, Buffer(24)), kind));
    } else {
      samples.push_back(with_options(tcp_packet(from, to, kSyn), Buffer(8, 1)));
      for (unsigned field : {0x2000, 4})
        samples.push_back(with_fragment_field(udp_packet(from, to, Buffer(24)), field));
    }
  }
}

// Checksums would otherwise stop nearly every change at the door.
inline void mend_checksums(Buffer& packet) {
  if (check_ip_lengths(packet) != Drop::kNone) return;
  std::span<uint8_t> whole = std::span(packet).first(ip_length(packet.data()));
  if (is_ipv6(packet)) {
    if (packet[ip6::kNextHeader] == ip6::kIcmp && whole.size() >= ip6::kSize + icmp::kSize)
      ip6::set_transport_checksum(packet.data(), ip6::kIcmp, whole.subspan(ip6::kSize), icmp::kChecksum);
    return;
  }
  const size_t header = ip::header_size(packet.data());
  set_checksum(whole.first(header), ip::kChecksum);
  if (packet[ip::kProtocol] != ip::kIcmp || whole.size() < header + icmp::kSize) return;
  std::span<uint8_t> quote = whole.subspan(header + icmp::kSize);
  if (quote.size() >= ip::kSize && ip::header_size(quote.data()) >= ip::kSize &&
      ip::header_size(quote.data()) <= quote.size())
    set_checksum(quote.first(ip::header_size(quote.data())), ip::kChecksum);
  set_checksum(whole.subspan(header), icmp::kChecksum);
}

inline Buffer changed(Script& script, Buffer packet) {
  if (script.ConsumeIntegralInRange(0, 7) == 7) packet.resize(script.ConsumeIntegralInRange<size_t>(1, 2000));
  for (int edits = script.ConsumeIntegralInRange(0, 7); edits > 0; edits--)
    packet[script.ConsumeIntegral<uint8_t>() % packet.size()] = script.ConsumeIntegral<uint8_t>();
  if (!script.ConsumeBool()) mend_checksums(packet);
  return packet;
}

inline Buffer next_packet(Script& script) {
  static const std::vector<Buffer> samples = [] {
    std::vector<Buffer> all;
    add_samples(all, kClient, kServer);
    add_samples(all, kInside6, kOutside6);
    // The first port of a NAT, and a balancer's service.
    for (uint16_t port : {20000, 80}) add_samples(all, End{kPublic, port}, kServer);
    add_samples(all, End6{address6("fd00:2::fe"), 20000}, kOutside6);
    return all;
  }();
  return changed(script, samples[script.ConsumeIntegral<uint8_t>() % samples.size()]);
}

inline Direction next_direction(Script& script) { return script.ConsumeBool() ? kIn : kOut; }

void fuzz_function(Script& script);
void fuzz_ftp(Script& script);
void fuzz_gateway(Script& script);
void fuzz_sealing(Script& script);

}  // namespace flowkeel::test
