/*
=c
SetIPChecksum

=s ip
computes the IPv4 header's checksum

=d
Sets the checksum of the marked IP header, or of the one at the start of an unmarked packet. A packet without a
whole header is counted and freed.

=h drops r
Packets without a whole header.

=e
  Idle -> StoreIPAddress(198.18.0.1, 16) -> SetIPChecksum -> Discard;
*/
#include "driver/ip/datagram.hh"
#include "driver/standard/batches.hh"

namespace flowkeel::driver {
namespace {

class SetIPChecksum final : public Screen<SetIPChecksum> {
 public:
  const char* class_name() const override { return "SetIPChecksum"; }
  const char* port_count() const override { return PORTS_1_1; }
  void add_handlers() override { add_data_handlers("drops", Handler::f_read, &_drops); }

  Packet* screen(Packet* packet, Rejects& rejects) {
    const int offset = packet->has_network_header() ? packet->network_header_offset() : 0;
    if (!Datagram(bytes_from(packet, packet->data() + offset))) {
      if (count_up(_drops) == 0) click_chatter("%s: a packet has no whole IP header", name().c_str());
      return rejects.take(packet);
    }
    WritablePacket* own = packet->uniqueify();
    if (own) set_header_checksum(own->data() + offset);
    return own;
  }

 private:
  uint64_t _drops = 0;
};

EXPORT_ELEMENT(SetIPChecksum)

}  // namespace
}  // namespace flowkeel::driver
