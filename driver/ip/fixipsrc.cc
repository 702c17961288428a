/*
=c
FixIPSrc(IPADDR)

=s ip
gives ICMP errors the address of the interface that they leave by

=d
If a packet's FIX_IP_SRC annotation is set, as ICMPError sets it, clears that, and writes IPADDR as the source of
the marked IP header with a new header checksum (RFC 1812, 4.3.2.4). Other packets pass unchanged.

Keywords:

  IPADDR  The interface's address.

=e
  Idle -> FixIPSrc(198.18.1.254) -> DecIPTTL -> Discard;
*/
#include <click/args.hh>
#include <click/element.hh>
#include <click/packet_anno.hh>

#include "driver/ip/datagram.hh"

namespace flowkeel::driver {
namespace {

class FixIPSrc final : public Element {
 public:
  const char* class_name() const override { return "FixIPSrc"; }
  const char* port_count() const override { return PORTS_1_1; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    return Args(conf, this, errh).read_mp("IPADDR", _address).complete();
  }

  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    return map_batch(batch, [this](Packet* packet) -> Packet* {
      if (likely(!FIX_IP_SRC_ANNO(packet)) || !Datagram(packet)) return packet;
      WritablePacket* own = packet->uniqueify();
      if (!own) return nullptr;
      SET_FIX_IP_SRC_ANNO(own, 0);
      store(own->network_header() + ip::kSource, _address.addr());
      set_header_checksum(own->network_header());
      return own;
    });
  }

 private:
  IPAddress _address;
};

EXPORT_ELEMENT(FixIPSrc)

}  // namespace
}  // namespace flowkeel::driver
