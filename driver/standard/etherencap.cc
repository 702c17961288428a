/*
=c
EtherEncap(ETHERTYPE, SRC, DST)

=d
Puts an Ethernet header before each packet, and sets the MAC header annotation.

=h ethertype, src, dst rw
*/
#include <clicknet/ether.h>

#include <click/args.hh>
#include <click/element.hh>

namespace flowkeel::driver {
namespace {

class EtherEncap final : public Element {
 public:
  const char* class_name() const override { return "EtherEncap"; }
  const char* port_count() const override { return PORTS_1_1; }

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
    click_ether header;
    memcpy(header.ether_dhost, _destination.data(), sizeof header.ether_dhost);
    memcpy(header.ether_shost, _source.data(), sizeof header.ether_shost);
    header.ether_type = htons(_type);
    return map_batch(batch, [&header](Packet* packet) {
      WritablePacket* frame = packet->push_mac_header(sizeof header);
      if (frame) memcpy(frame->data(), &header, sizeof header);
      return frame;
    });
  }

 private:
  uint16_t _type = 0;
  EtherAddress _source, _destination;
};

EXPORT_ELEMENT(EtherEncap)

}  // namespace
}  // namespace flowkeel::driver
