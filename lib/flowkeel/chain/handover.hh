// A planned move in progress, as one member of the group sees it.
//
// The old head keeps running what reaches it, while its neighbours and the switches turn to the successor,
// which keeps what it gets. When no more comes, the old head commits its log and becomes a replica. Only then
// does the successor start, so no packet is lost, run twice or overtaken.
#pragma once

#include <flowkeel/chain/types.hh>

namespace flowkeel::chain {

struct Handover {
  enum Part : uint8_t { kOldHead, kSuccessor, kBystander };

  static constexpr Micros kStep = 500;
  // The old head closes once nothing has come for this many of its own ticks. Ticks rather than time, because
  // input may be waiting unread after a stall.
  static constexpr unsigned kQuietTicks = 4;
  // Or after this long, if the traffic does not move. What comes later is relayed, and may be overtaken.
  static constexpr Micros kPatience = 250'000;

  explicit Handover(Part part) : part(part) {}

  Part part;

  bool over = false;  // for the others: the old head has finished

  // The old head.
  Micros announced_at = kNever;
  Micros ticked_at = 0;
  unsigned quiet_ticks = 0;
  bool closed = false;

  // The successor. The queues are by Direction.
  Micros speaks_until = 0;
  std::array<std::vector<Packet>, 2> relayed;
  std::array<std::vector<Packet>, 2> kept;
};

}  // namespace flowkeel::chain
