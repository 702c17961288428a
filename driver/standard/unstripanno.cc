/*
=c
UnstripAnno([ANNO])

=s basicmod
undoes Search

=d
Puts back at the front of each packet as many bytes as an annotation says, and leaves the annotation as it is. Bytes
beyond the packet's headroom are zero. The element is FastClick's.

Keywords:

  ANNO  The two-byte annotation. Default 16.

=e
  Idle -> Search("\r\n\r\n", ANNO 20) -> UnstripAnno(20) -> Discard;
*/
#include "driver/standard/annotation.hh"
#include "driver/standard/batches.hh"

namespace flowkeel::driver {
namespace {

class UnstripAnno final : public Element {
 public:
  const char* class_name() const override { return "UnstripAnno"; }
  const char* port_count() const override { return PORTS_1_1; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    return Args(conf, this, errh).read_p("ANNO", AnnoArg(2), _anno).complete();
  }

  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    return map_batch(batch, [this](Packet* packet) { return unstrip(packet, packet->anno_u16(_anno)); });
  }

 private:
  int _anno = PAINT_ANNO_OFFSET;
};

EXPORT_ELEMENT(UnstripAnno)

}  // namespace
}  // namespace flowkeel::driver
