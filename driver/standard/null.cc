/*
=c
Null

=s basictransfer
does nothing

=d
Passes packets on unchanged.

=e
  Idle -> Null -> Discard;
*/
#include <click/element.hh>

namespace flowkeel::driver {
namespace {

class Null final : public Element {
 public:
  const char* class_name() const override { return "Null"; }
  const char* port_count() const override { return PORTS_1_1; }
  PacketBatch* simple_action_batch(PacketBatch* batch) override { return batch; }
};

EXPORT_ELEMENT(Null)

}  // namespace
}  // namespace flowkeel::driver
