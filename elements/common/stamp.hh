// Carries a packet's stamp through a function, in annotation bytes 40 to 47.
//
// The upper half names the transaction. A packet that was made, queued or overwritten on the way has the
// wrong name, and so waits for the whole log: an element that knows nothing of stamps cannot let one escape.
#pragma once

#include <click/config.h>

#include <click/packet.hh>

#include <flowkeel/chain/types.hh>

namespace flowkeel {

inline constexpr int kStampAnno = 40;

inline void start_stamp(Packet* packet, uint32_t transaction) {
  packet->set_anno_u64(kStampAnno, uint64_t{transaction} << 32);
}

inline void raise_stamp(Packet* packet, Stamp stamp) {
  uint64_t anno = packet->anno_u64(kStampAnno);
  if (stamp > static_cast<Stamp>(anno)) packet->set_anno_u64(kStampAnno, anno >> 32 << 32 | stamp);
}

inline Stamp read_stamp(const Packet* packet, uint32_t transaction) {
  uint64_t anno = packet->anno_u64(kStampAnno);
  return anno >> 32 == transaction ? static_cast<Stamp>(anno) : chain::kUnstamped;
}

}  // namespace flowkeel
