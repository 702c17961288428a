/*
=c
Tee([N])

=d
Pushes a clone of each packet to every output, in the order of the outputs. N, if given, must be their number.
*/
#include <click/args.hh>
#include <click/element.hh>

namespace flowkeel::driver {
namespace {

class Tee final : public Element {
 public:
  const char* class_name() const override { return "Tee"; }
  const char* port_count() const override { return "1/1-"; }
  const char* processing() const override { return PUSH; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    int count = noutputs();
    if (Args(conf, this, errh).read_p("N", count).complete() < 0) return -1;
    return count == noutputs() ? 0 : errh->error("N is %d, but %d outputs are connected", count, noutputs());
  }

  void push_batch(int, PacketBatch* batch) override {
    const int last = noutputs() - 1;
    for (int port = 0; port < last; ++port)
      if (PacketBatch* clones = batch->clone_batch()) output(port).push_batch(clones);
    output(last).push_batch(batch);
  }
};

EXPORT_ELEMENT(Tee)

}  // namespace
}  // namespace flowkeel::driver
