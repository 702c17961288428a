/*
=c
Paint(COLOR [, ANNO])

=s paint
marks packets with a number

=d
Sets each packet's paint annotation, for PaintSwitch or PaintTee to read.

Keywords:

  COLOR  0 to 255.
  ANNO   A one-byte annotation to set instead.

=h color rw

=h config rw
Writing replaces both arguments.

=e
  Idle -> Paint(1) -> PaintSwitch => Discard, Discard;
*/
#include <click/element.hh>

#include "driver/standard/annotation.hh"

namespace flowkeel::driver {
namespace {

class Paint final : public Element {
 public:
  const char* class_name() const override { return "Paint"; }
  const char* port_count() const override { return PORTS_1_1; }
  bool can_live_reconfigure() const override { return true; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    int anno = PAINT_ANNO_OFFSET;
    if (Args(conf, this, errh).read_mp("COLOR", _color).read_p("ANNO", WritableAnnoArg{1}, anno).complete() <
        0)
      return -1;
    _anno = anno;
    return 0;
  }

  void add_handlers() override { add_data_handlers("color", Handler::f_read | Handler::f_write, &_color); }

  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    FOR_EACH_PACKET (batch, packet) packet->set_anno_u8(_anno, _color);
    return batch;
  }

 private:
  uint8_t _color = 0;
  int _anno = 0;
};

EXPORT_ELEMENT(Paint)

}  // namespace
}  // namespace flowkeel::driver
