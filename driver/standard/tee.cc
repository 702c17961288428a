/*
=c
Tee([N])

=s basictransfer
copies packets

=d
Pushes a clone of each packet to every output, in the order of the outputs. Clones share their bytes until one is
written to.

Keywords:

  N  If given, it must be the number of outputs.

=e
  Idle -> Tee => Discard, Discard;
*/
#include "driver/standard/copier.hh"

namespace flowkeel::driver {
namespace {

class Tee final : public Copier {
 public:
  const char* class_name() const override { return "Tee"; }
  const char* processing() const override { return PUSH; }

  void push_batch(int, PacketBatch* batch) override {
    push_clones(batch, 0, noutputs() - 1);
    output(noutputs() - 1).push_batch(batch);
  }
};

EXPORT_ELEMENT(Tee)

}  // namespace
}  // namespace flowkeel::driver
