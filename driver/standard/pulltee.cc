/*
=c
PullTee([N])

=s basictransfer
copies pulled packets

=d
Its input and output 0 are pull, and its other outputs push. Each packet that is pulled through it is first cloned
to those, in their order.

Keywords:

  N  If given, it must be the number of outputs.

=e
  Idle -> Queue -> tap :: PullTee -> Discard;
  tap[1] -> Print -> Discard;
*/
#include "driver/standard/copier.hh"

namespace flowkeel::driver {
namespace {

class PullTee final : public Copier {
 public:
  const char* class_name() const override { return "PullTee"; }
  const char* processing() const override { return "l/lh"; }

  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    push_clones(batch, 1, noutputs());
    return batch;
  }
};

EXPORT_ELEMENT(PullTee)

}  // namespace
}  // namespace flowkeel::driver
