/*
=c
DropBroadcasts

=s ethernet
drops what came as a link broadcast or multicast

=d
Turns away packets whose packet type annotation, which FromDevice sets, says that they were broadcast or multicast
on the link. A router must not forward those (RFC 1812, 5.3.4). They leave by output 1, or are freed.

=h drops r
Packets turned away.

=e
  Idle -> DropBroadcasts -> DecIPTTL -> Discard;
*/
#include "driver/ip/datagram.hh"
#include "driver/standard/batches.hh"

namespace flowkeel::driver {
namespace {

class DropBroadcasts final : public Screen<DropBroadcasts> {
 public:
  const char* class_name() const override { return "DropBroadcasts"; }
  void add_handlers() override { add_data_handlers("drops", Handler::f_read, &_drops); }

  Packet* screen(Packet* packet, Rejects& rejects) {
    if (likely(!is_link_broadcast(packet))) return packet;
    count_up(_drops);
    return rejects.take(packet);
  }

 private:
  uint64_t _drops = 0;
};

EXPORT_ELEMENT(DropBroadcasts)

}  // namespace
}  // namespace flowkeel::driver
