/*
=c
MarkIPHeader([OFFSET])

=s ip
marks the IPv4 header unchecked

=d
Marks the IPv4 header without checking its fields. A packet that ends before its header does is counted and freed,
so that later elements can trust the marks.

Keywords:

  OFFSET  Where the header starts. Default 0.

=h drops r
Packets that were too short.

=e
  Idle -> MarkIPHeader(14) -> IPPrint -> Discard;
*/
#include <click/args.hh>

#include "driver/standard/batches.hh"

namespace flowkeel::driver {
namespace {

class MarkIPHeader final : public Element {
 public:
  const char* class_name() const override { return "MarkIPHeader"; }
  const char* port_count() const override { return PORTS_1_1; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    return Args(conf, this, errh).read_p("OFFSET", _offset).complete();
  }

  void add_handlers() override { add_data_handlers("drops", Handler::f_read, &_drops); }

  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    return map_batch(batch, [this](Packet* packet) -> Packet* {
      if (likely(packet->length() >= _offset + 20U)) {
        const unsigned char* header = packet->data() + _offset;
        const uint32_t length = (header[0] & 0xF) * 4;
        packet->set_network_header(header, length);
        if (likely(packet->length() >= _offset + length)) return packet;
      }
      count_up(_drops);
      packet->kill();
      return nullptr;
    });
  }

 private:
  uint16_t _offset = 0;
  uint64_t _drops = 0;
};

EXPORT_ELEMENT(MarkIPHeader)

}  // namespace
}  // namespace flowkeel::driver
