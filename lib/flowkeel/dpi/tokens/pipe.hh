// The extension channel: a reliable stream of bytes each way, in datagrams that cross a chain as any packet does.
//
// A datagram has the version (1), flags (1), the gateway's number for the channel (8), the detector's (4), the offset
// of its bytes (8), how many of the peer's have come (8), and then its bytes.
#pragma once

#include <flowkeel/dpi/tokens/messages.hh>
#include <flowkeel/state/partition.hh>

namespace flowkeel::dpi {

inline constexpr uint16_t kChannelPort = 7639;

class Pipe {
 public:
  struct Header {
    enum Flag : uint8_t { kAnswer = 1, kGap = 2, kUnknown = 4 };
    static constexpr size_t kSize = 30;

    uint8_t flags = 0;
    uint64_t channel = 0;
    uint32_t instance = 0;  // 0 until the gateway has heard from the detector
    uint64_t offset = 0;
    uint64_t received = 0;
  };

  struct Arrival {
    FlowKey6 key;
    Header header;
    Bytes bytes;
  };

  // Nothing in `packet` is trusted. It must be a UDP datagram over IPv6, with a right checksum.
  static std::optional<Arrival> read(Bytes packet);
  static edge::Datagram datagram(const FlowKey6& key, const Header& header, Bytes bytes = {});

  // `key` is that of the datagrams that this end sends, and `mtu` their greatest size.
  Pipe(const FlowKey6& key, uint64_t channel, size_t mtu)
      : key_(key), channel_(channel), most_(mtu - ip6::kSize - udp::kSize - Header::kSize) {}

  void take(const Header& header, Bytes bytes, Millis now);
  // Adds what is to be sent now. `awaiting`: the peer owes an answer, and is asked in case that has been lost.
  void flush(Millis now, bool awaiting, std::vector<edge::Datagram>& made);
  uint64_t channel() const { return channel_; }

  ByteQueue in;
  ByteQueue out;  // a byte stays until it is acknowledged
  uint32_t instance = 0;
  uint64_t sent_bytes = 0;  // with headers and repeats

 private:
  static constexpr size_t kLeastWindow = 8 << 10, kMostWindow = 512 << 10;

  void take_acknowledgment(const Header& header, Millis now);
  void go_back(size_t window);
  Millis patience() const {
    return std::min<Millis>((2 * round_trip_ + 30) << backoff_, 500 + 2 * round_trip_);
  }

  FlowKey6 key_;
  uint64_t channel_;
  size_t most_;

  uint64_t acked_ = 0;
  uint64_t next_ = 0;
  uint64_t furthest_ = 0;
  uint64_t recovered_at_ = 0;  // a gap before this has been answered
  size_t window_ = 4 * kLeastWindow;
  size_t slow_start_until_ = kMostWindow;
  Millis waiting_since_ = 0;
  Millis last_sent_ = 0;
  Millis round_trip_ = 0;
  unsigned backoff_ = 0;
  std::optional<std::pair<uint64_t, Millis>> timed_;

  uint64_t received_ = 0;
  std::map<uint64_t, std::vector<uint8_t>> early_;
  bool owes_ = false;
};

}  // namespace flowkeel::dpi
