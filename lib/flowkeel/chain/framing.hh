// Puts a frame's messages into an Ethernet, IPv4 and UDP envelope with a check value, and takes them out.
#pragma once

#include <flowkeel/chain/layout.hh>
#include <flowkeel/chain/messages.hh>

#include <memory>

namespace flowkeel::chain {

using FrameKey = std::array<uint8_t, 16>;

// Where frames go. A Host is one.
class Fabric {
 public:
  virtual ~Fabric() = default;
  virtual void send_frame(Bytes frame) = 0;
};

struct Frame {
  FrameHeader header;
  Address sender;
  size_t datagram_size = 0;
  Bytes messages;
};

class Framing {
 public:
  // Before the messages: Ethernet, IPv4, UDP and the FrameHeader. After them: the check value.
  static constexpr size_t kBefore = ether::kSize + ip::kSize + udp::kSize + 35;
  static constexpr size_t kAfter = 8;

  struct Settings {
    std::string chain;
    Incarnation incarnation = 0;
    Address address;
    uint16_t port = 7640;
    uint16_t mtu = 1500;
    std::optional<FrameKey> key;
    uint8_t shard = 0;
  };

  struct Counters {
    uint64_t sent = 0;
    uint64_t received = 0;
    uint64_t malformed = 0;
    uint64_t bad_check = 0;  // damaged, or made with another key
    uint64_t foreign = 0;    // for another chain, incarnation or version, or from no peer
    uint64_t replayed = 0;
    uint64_t log_bytes_sent = 0;
  };

  Framing(Settings settings, Fabric& fabric);
  ~Framing();

  // `frame` has its messages in place, and room before and after them.
  void send(std::span<uint8_t> frame, const Address& to, FrameHeader header);
  // Nothing unless `frame` is whole and meant for this router.
  std::optional<Frame> open(Bytes frame);

  // The shard that `frame` claims to be for. Nothing is checked.
  static uint8_t shard_of(Bytes frame);

  const Settings& settings() const { return settings_; }

  Epoch epoch = 0;
  Counters counters;

 private:
  class Authenticator;

  uint64_t check_value(Bytes payload);

  Settings settings_;
  Fabric& fabric_;
  uint32_t chain_;
  std::unique_ptr<Authenticator> authenticator_;
};

}  // namespace flowkeel::chain
