// Reads and makes TCP segments of either IP version.
#pragma once

#include <flowkeel/edge/datagrams.hh>
#include <flowkeel/net/mapped.hh>

namespace flowkeel::tcp {

inline constexpr uint8_t kPush = 0x08, kUrgent = 0x20;
inline constexpr size_t kWindow = 14, kUrgentPointer = 18;

struct Timestamps {
  uint32_t value = 0;
  uint32_t echo = 0;
};

struct Options {
  std::optional<uint16_t> mss;
  std::optional<uint8_t> scale;
  std::optional<Timestamps> timestamps;
  size_t timestamps_at = 0;  // of the two numbers, from the IP header
  bool sack_permitted = false;
};

struct Header {
  FlowKey6 key;  // as the sender has it; IPv4 addresses are mapped
  uint32_t sequence = 0;
  uint32_t acknowledgment = 0;
  uint16_t window = 0;
  uint8_t flags = 0;

  bool has(uint8_t flag) const { return (flags & flag) != 0; }
};

struct Segment : Header {
  Bytes packet;  // from the IP header
  Bytes payload;
  uint16_t transport = 0;  // where the TCP header is

  Options options() const;
  bool checksum_holds() const;
};

// Nothing in `packet` is trusted. kUnsupported means a packet of another protocol.
Drop read_segment(Bytes packet, Segment& segment);

// Sequence numbers from `first` up to `end`.
struct SackBlock {
  uint32_t first;
  uint32_t end;
};

// At most three blocks.
edge::Datagram make_segment(const Header& header, Bytes payload = {},
                            std::optional<Timestamps> timestamps = {},
                            std::span<const SackBlock> blocks = {});
// After an edit: sets the IP length, the IP checksum and the TCP checksum.
void mend_segment(std::span<uint8_t> packet, size_t transport);

// "A.B.C.D" or an IPv6 address.
std::string host_text(const Ipv6& address);
// With the port.
std::string endpoint_text(const Ipv6& address, Be16 port);

}  // namespace flowkeel::tcp
