/*
=c
SetUDPChecksum

=s udp
computes the UDP checksum

=d
Sets the UDP checksum of packets whose IP header is marked. It does not look at the protocol field. A fragment,
or a packet whose UDP length is impossible, is counted, and leaves by output 1 or is freed with one warning.

=h drops r
Packets whose checksum could not be computed.

=e
  Idle -> CheckIPHeader -> IPClassifier(udp) -> SetUDPChecksum -> Discard;
*/
#include "driver/ip/datagram.hh"
#include "driver/standard/batches.hh"

namespace flowkeel::driver {
namespace {

class SetUDPChecksum final : public Screen<SetUDPChecksum> {
 public:
  const char* class_name() const override { return "SetUDPChecksum"; }
  void add_handlers() override { add_data_handlers("drops", Handler::f_read, &_drops); }

  Packet* screen(Packet* packet, Rejects& rejects) {
    if (const Datagram given(packet); !given || given.is_fragment() || given.udp_message().empty()) {
      if (count_up(_drops) == 0 && noutputs() == 1)
        click_chatter("%s: a packet is a fragment, or has no whole UDP message", name().c_str());
      return rejects.take(packet);
    }
    WritablePacket* own = packet->uniqueify();
    if (!own) return nullptr;
    const Datagram datagram(own);
    uint8_t* field = own->network_header() + datagram.header_size() + udp::kChecksum;
    store<uint16_t>(field, 0);
    store_udp_checksum(field, datagram.transport_checksum(datagram.udp_message()));
    return own;
  }

 private:
  uint64_t _drops = 0;
};

EXPORT_ELEMENT(SetUDPChecksum)

}  // namespace
}  // namespace flowkeel::driver
