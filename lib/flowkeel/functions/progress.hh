// How far a flow has got, which decides how long it may stay idle.
#pragma once

#include <flowkeel/net/flow6.hh>
#include <flowkeel/state/partition.hh>

namespace flowkeel {

struct Timeouts {
  Millis tcp = 7440'000;         // RFC 5382, REQ-5
  Millis tcp_opening = 240'000;  // the same
  Millis tcp_closing = 240'000;
  Millis udp = 300'000;  // RFC 4787, REQ-5
  Millis icmp = 60'000;  // RFC 5508, REQ-2
};

// A TCP connection as its flags show it. It changes a few times in a connection's life, so nearly all
// packets only read it.
struct TcpProgress {
  // What shows that an end takes part.
  enum class Evidence : uint8_t { kAck, kPayload };

  uint8_t bits = 0;

  static bool opens(uint8_t flags) {
    return (flags & (tcp::kSyn | tcp::kAck | tcp::kRst | tcp::kFin)) == tcp::kSyn;
  }

  bool closed() const { return (bits & kAnyReset) != 0 || (bits & kBothFins) == kBothFins; }
  bool established() const { return (bits & kBothActive) == kBothActive; }

  // `end` is 0 or 1: which end sent the packet.
  template <class Key>
  TcpProgress after(const BasicFlow<Key>& flow, unsigned end, Evidence evidence) const {
    uint8_t flags = flow.tcp_flags;
    if ((flags & tcp::kRst) != 0) return {static_cast<uint8_t>(bits | kReset << end)};
    if (opens(flags)) return closed() ? TcpProgress{} : *this;
    // Sequence numbers are not checked, so a reset may be forged. An end that goes on talking did not send it.
    unsigned next = bits & ~(kReset << end);
    if ((flags & tcp::kFin) != 0) next |= kFin << end;
    if (evidence == Evidence::kAck ? (flags & tcp::kAck) != 0 : flow.has_payload) next |= kActive << end;
    return {static_cast<uint8_t>(next)};
  }

  Millis timeout(const Timeouts& timeouts) const {
    if (closed()) return timeouts.tcp_closing;
    return established() ? timeouts.tcp : timeouts.tcp_opening;
  }

  bool operator==(const TcpProgress&) const = default;
  void describe(auto& field) { field("tcp", bits); }

 private:
  static constexpr unsigned kActive = 1, kFin = 4, kReset = 16;
  static constexpr unsigned kBothActive = 3 * kActive, kBothFins = 3 * kFin, kAnyReset = 3 * kReset;
};

inline Millis timeout_of(uint8_t protocol, TcpProgress progress, const Timeouts& timeouts) {
  if (protocol == ip::kTcp) return progress.timeout(timeouts);
  return protocol == ip::kIcmp || protocol == ip6::kIcmp ? timeouts.icmp : timeouts.udp;
}

}  // namespace flowkeel
