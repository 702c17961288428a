/*
=c
Strip(LENGTH)

=s basicmod
removes bytes from the front

=d
Removes the first bytes of each packet, or all of a shorter one.

Keywords:

  LENGTH  How many.

=e
  Idle -> Strip(14) -> CheckIPHeader -> Discard;
*/
#include <click/args.hh>
#include <click/element.hh>

namespace flowkeel::driver {
namespace {

class Strip final : public Element {
 public:
  const char* class_name() const override { return "Strip"; }
  const char* port_count() const override { return PORTS_1_1; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    return Args(conf, this, errh).read_mp("LENGTH", _length).complete();
  }

  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    const uint32_t length = _length;
    FOR_EACH_PACKET (batch, packet) packet->pull(length);
    return batch;
  }

 private:
  uint32_t _length = 0;
};

EXPORT_ELEMENT(Strip)

}  // namespace
}  // namespace flowkeel::driver
