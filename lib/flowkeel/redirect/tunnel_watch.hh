// Pings through one tunnel, and tells from the answers whether it works and how long it takes.
#pragma once

#include <flowkeel/net/flow.hh>

#include <algorithm>

namespace flowkeel::redirect {

using Micros = uint64_t;

class TunnelWatch {
 public:
  using Probe = std::array<uint8_t, ip::kSize + icmp::kSize + sizeof(Micros)>;

  static Probe probe(Ipv4 from, Ipv4 to, Micros now) {
    Probe packet{};
    ip::write_header(packet.data(), packet.size(), ip::kIcmp, from, to);
    packet[ip::kSize] = icmp::kEcho;
    store(&packet[ip::kSize + icmp::kSize], now);
    set_checksum(std::span(packet).subspan(ip::kSize), icmp::kChecksum);
    return packet;
  }

  // An answer that has long waited in some queue shows nothing.
  void take_answer(Bytes packet, Micros now) {
    if (packet.size() != sizeof(Probe) || packet[ip::kSize] != icmp::kEchoReply) return;
    const Micros taken = now - load<Micros>(&packet[ip::kSize + icmp::kSize]);
    if (taken > kLongestRoundTrip) return;
    samples_[answers_++ % samples_.size()] = taken;
    heard_at_ = now;
  }

  bool is_up(Micros now, Micros patience) const { return answers_ != 0 && now - heard_at_ < patience; }
  // The least of the latest ones, so that a queue does not count. Zero before the first.
  Micros round_trip() const {
    return answers_ == 0 ? 0
                         : std::ranges::min(std::span(samples_).first(std::min(answers_, samples_.size())));
  }

 private:
  static constexpr Micros kLongestRoundTrip = 3'000'000;

  std::array<Micros, 16> samples_{};
  size_t answers_ = 0;
  Micros heard_at_ = 0;
};

}  // namespace flowkeel::redirect
