#include "elements/common/listelement.hh"

#include <click/master.hh>

namespace flowkeel {

ListElement::ListElement() {
#if HAVE_BATCH && !FLOWKEEL_DRIVER
  in_batch_mode = BATCH_MODE_YES;
#endif
}

bool ListElement::threaded() const { return master()->nthreads() > 1; }

void ListElement::push(int port, Packet* packet) {
  packet->set_next(nullptr);
  receive(port, packet);
}

#if HAVE_BATCH
void ListElement::push_batch(int port, PacketBatch* batch) { receive(port, batch->first()); }
#endif

void ListElement::send(int port, const PacketList& list) {
  if (list.count == 0) return;
  list.last->set_next(nullptr);
#if HAVE_BATCH
  output(port).push_batch(PacketBatch::make_from_simple_list(list.first, list.last, list.count));
#else
  for (Packet *packet = list.first, *next = nullptr; packet != nullptr; packet = next) {
    next = packet->next();
    packet->set_next(nullptr);
    output(port).push(packet);
  }
#endif
}

void ListElement::send_copy(int port, Bytes bytes) {
  if (Packet* packet = Packet::make(bytes.data(), bytes.size())) send(port, {packet, packet, 1});
}

}  // namespace flowkeel
