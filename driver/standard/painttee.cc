/*
=c
PaintTee(COLOR [, ANNO])

=s paint
copies packets of one color

=d
Passes every packet to output 0, and pushes a clone of those painted COLOR to output 1. A router uses it to notice
packets that leave by the interface that they came from, which call for a redirect.

Keywords:

  COLOR  0 to 255.
  ANNO   A one-byte annotation to read instead.

=h color rw

=e
  Idle -> back :: PaintTee(1) -> Discard;
  back[1] -> ICMPError(198.18.1.254, redirect, host) -> Discard;
*/
#include "driver/standard/annotation.hh"
#include "driver/standard/batches.hh"

namespace flowkeel::driver {
namespace {

class PaintTee final : public Screen<PaintTee> {
 public:
  const char* class_name() const override { return "PaintTee"; }
  const char* port_count() const override { return "1/2"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    return Args(conf, this, errh).read_mp("COLOR", _color).read_p("ANNO", AnnoArg(1), _anno).complete();
  }

  void add_handlers() override { add_data_handlers("color", Handler::f_read | Handler::f_write, &_color); }

  Packet* screen(Packet* packet, Rejects& copies) const {
    if (Packet* clone = packet->anno_u8(_anno) == _color ? packet->clone() : nullptr) copies.append(clone);
    return packet;
  }

 private:
  uint8_t _color = 0;
  int _anno = PAINT_ANNO_OFFSET;
};

EXPORT_ELEMENT(PaintTee)

}  // namespace
}  // namespace flowkeel::driver
