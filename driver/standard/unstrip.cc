/*
=c
Unstrip(LENGTH)

=s basicmod
undoes Strip

=d
Puts bytes back at the front of each packet. Those beyond its headroom are zero.

Keywords:

  LENGTH  How many, up to 65535.

=e
  Idle -> Strip(14) -> CheckIPHeader -> Unstrip(14) -> Discard;
*/
#include <click/args.hh>

#include "driver/standard/batches.hh"

namespace flowkeel::driver {
namespace {

class Unstrip final : public Element {
 public:
  const char* class_name() const override { return "Unstrip"; }
  const char* port_count() const override { return PORTS_1_1; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    return Args(conf, this, errh).read_mp("LENGTH", _length).complete();
  }

  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    return map_batch(batch, [this](Packet* packet) { return unstrip(packet, _length); });
  }

 private:
  uint16_t _length = 0;
};

EXPORT_ELEMENT(Unstrip)

}  // namespace
}  // namespace flowkeel::driver
