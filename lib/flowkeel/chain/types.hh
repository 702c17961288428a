// The vocabulary of chain replication.
#pragma once

#include <flowkeel/net/flow.hh>
#include <flowkeel/state/partition.hh>

namespace flowkeel::chain {

using Micros = uint64_t;       // one node's clock; never compared with another's
using Position = uint64_t;     // a byte offset in a function's log
using Epoch = uint32_t;        // terms and `since` values are epochs too
using Incarnation = uint64_t;  // names one run of one router

inline constexpr size_t kMostFunctions = 16;
inline constexpr size_t kMostStreams = 2 * kMostFunctions;
inline constexpr size_t kMostNodes = 64;
inline constexpr Micros kNever = ~Micros{0};

enum class Side : uint8_t { kInside, kOutside };
inline constexpr Side kSides[] = {Side::kInside, Side::kOutside};

// An IP packet that the host owns.
struct Packet {
  void* handle;
  const uint8_t* data;
  uint32_t size;
  Stamp stamp;

  Bytes bytes() const { return {data, size}; }
};

// Member by member: a wider load of what has just been stored would stall.
[[gnu::always_inline, gnu::flatten]] inline void append(std::vector<Packet>& packets, const Packet& packet) {
  packets.emplace_back(packet.handle, packet.data, packet.size, packet.stamp);
}

// A function's output whose state is unknown, such as one sent from a timer, waits for the whole log.
inline constexpr Stamp kUnstamped = ~Stamp{0};

// The simulator switches these off one by one, to show that it would notice. Nothing else can.
struct Safeguards {
  bool read_stamps = true;
  bool epochs = true;
  bool leases = true;
  bool tail_retransmission = true;
  bool reverse_hold = true;
};

struct Tuning {
  Micros detect = 50'000;
  size_t log_limit = 8 << 20;        // unacknowledged bytes past which input is dropped
  size_t send_window = 256 << 10;    // bytes in flight to one member
  size_t copy_chunk = 16 << 10;      // bytes of a copy in one record
  size_t copy_rate = 25;             // bytes per microsecond
  uint32_t audit_piece = 1024;       // slots hashed at a time
  size_t hold_limit = 8192;          // packets, for each function and direction
  size_t hold_in_place = 1024;       // held packets past this many are copied out of their device's buffers
  size_t turn = 64;                  // packets that a function runs before frames and ticks get their turn
  size_t full_batch = 32;            // packets that suggest that more input is waiting
  Micros gather = 25;                // the longest that a record waits for others to share its frame
  size_t gather_bytes = 1050;        // records that are worth a frame
  Micros clock_interval = 200'000;   // the longest that a log goes without a record
  Micros first_contact = 1'000'000;  // how long a peer that was never heard may be silent
  Safeguards safeguards;

  Micros heartbeat() const { return detect / 5; }
  // Shorter than `detect`, so that a dead head's lease has run out by the time it is reported.
  Micros lease() const { return detect * 4 / 5; }
};

}  // namespace flowkeel::chain
