// What a node can tell about an element that opens no State, from its class and its ports.
#pragma once

#include "elements/common/listelement.hh"

namespace flowkeel {

// Whether it is of a standard class that no packet changes, so that threads may share it.
bool keeps_nothing(const Element* element);
// Or of one that keeps only what may be lost: caches, queues and statistics.
bool keeps_only_soft_state(const Element* element);
// Whether it can keep a packet from one transaction to a later one.
bool holds_packets(const Element* element);
// Whether it can send packets outside a transaction, when nothing says which shard they are of.
bool sends_by_itself(const Element* element);

}  // namespace flowkeel
