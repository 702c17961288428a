/*
=c
Truncate(LENGTH [, EXTRA_LENGTH])

=s basicmod
limits packets' length

=d
Cuts the end off each packet that is longer than LENGTH. No header is changed.

Keywords:

  LENGTH        In bytes.
  EXTRA_LENGTH  Add what was cut to the extra length annotation, which ToDump records. Default true.

=h nbytes rw
LENGTH.

=h config rw
Writing replaces both arguments.

=e
  Idle -> Truncate(96) -> Discard;
*/
#include <click/args.hh>
#include <click/element.hh>
#include <click/packet_anno.hh>

namespace flowkeel::driver {
namespace {

class Truncate final : public Element {
 public:
  const char* class_name() const override { return "Truncate"; }
  const char* port_count() const override { return PORTS_1_1; }
  bool can_live_reconfigure() const override { return true; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    return Args(conf, this, errh)
        .read_mp("LENGTH", _length)
        .read_or_set_p("EXTRA_LENGTH", _noted, true)
        .complete();
  }

  void add_handlers() override { add_data_handlers("nbytes", Handler::f_read | Handler::f_write, &_length); }

  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    FOR_EACH_PACKET (batch, packet) {
      if (packet->length() <= _length) continue;
      const uint32_t excess = packet->length() - _length;
      if (_noted) SET_EXTRA_LENGTH_ANNO(packet, EXTRA_LENGTH_ANNO(packet) + excess);
      packet->take(excess);
    }
    return batch;
  }

 private:
  uint32_t _length = 0;
  bool _noted = true;
};

EXPORT_ELEMENT(Truncate)

}  // namespace
}  // namespace flowkeel::driver
