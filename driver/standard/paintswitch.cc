/*
=c
PaintSwitch([ANNO])

=s paint
chooses an output by color

=d
Sends each packet to the output whose number is its paint annotation, and frees it if there is no such output. A
packet painted 255 goes to every output.

Keywords:

  ANNO  A one-byte annotation to read instead.

=e
  Idle -> Paint(1) -> PaintSwitch => Discard, Discard;
*/
#include "driver/standard/annotation.hh"
#include "driver/standard/batches.hh"

namespace flowkeel::driver {
namespace {

class PaintSwitch final : public Element {
 public:
  const char* class_name() const override { return "PaintSwitch"; }
  const char* port_count() const override { return "1/-"; }
  const char* processing() const override { return PUSH; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    return Args(conf, this, errh).read_p("ANNO", AnnoArg(1), _anno).complete();
  }

  void push_batch(int, PacketBatch* batch) override {
    Sorter sorter(this);
    FOR_EACH_PACKET_SAFE (batch, packet) {
      int port = packet->anno_u8(_anno);
      if (unlikely(port == every_output))
        for (port = 0; port < noutputs() - 1; ++port)
          if (Packet* clone = packet->clone()) sorter.add(port, clone);
      sorter.add(port, packet);
    }
  }

 private:
  static constexpr int every_output = 255;
  int _anno = PAINT_ANNO_OFFSET;
};

EXPORT_ELEMENT(PaintSwitch)

}  // namespace
}  // namespace flowkeel::driver
