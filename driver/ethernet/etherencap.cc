/*
=c
EtherEncap(ETHERTYPE, SRC, DST)

=s ethernet
adds a fixed Ethernet header

=d
Puts an Ethernet header before each packet, and sets the MAC header annotation.

Keywords:

  ETHERTYPE  The type field, such as 0x0800.
  SRC        The source address.
  DST        The destination address.

=h ethertype rw

=h src rw

=h dst rw

=h config rw
Writing replaces all three.

=e
  Idle -> EtherEncap(0x0800, 02:00:00:00:00:01, 02:00:00:00:00:02) -> Discard;
*/
#include <click/args.hh>
#include <click/element.hh>

#include "driver/ethernet/frames.hh"

namespace flowkeel::driver {
namespace {

class EtherEncap final : public Element {
 public:
  const char* class_name() const override { return "EtherEncap"; }
  const char* port_count() const override { return PORTS_1_1; }
  bool can_live_reconfigure() const override { return true; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    return Args(conf, this, errh)
        .read_mp("ETHERTYPE", _type)
        .read_mp("SRC", _source)
        .read_mp("DST", _destination)
        .complete();
  }

  void add_handlers() override {
    add_data_handlers("ethertype", Handler::f_read | Handler::f_write, &_type);
    add_data_handlers("src", Handler::f_read | Handler::f_write, &_source);
    add_data_handlers("dst", Handler::f_read | Handler::f_write, &_destination);
  }

  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    const click_ether header = ethernet_header(_destination, _source, _type);
    return map_batch(batch, [&header](Packet* packet) { return encapsulate(packet, header); });
  }

 private:
  uint16_t _type = 0;
  EtherAddress _source, _destination;
};

EXPORT_ELEMENT(EtherEncap)

}  // namespace
}  // namespace flowkeel::driver
