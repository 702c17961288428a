// The base of Tee and PullTee.
#pragma once
#include <click/args.hh>
#include <click/element.hh>

namespace flowkeel::driver {

/// Provides the keyword N.
class Copier : public Element {
 public:
  const char* port_count() const override { return "1/1-"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    int count = noutputs();
    if (Args(conf, this, errh).read_p("N", count).complete() < 0) return -1;
    return count == noutputs() ? 0 : errh->error("N is %d, but %d outputs are connected", count, noutputs());
  }

 protected:
  void push_clones(PacketBatch* batch, int first_port, int end_port) const {
    for (int port = first_port; port < end_port; ++port)
      if (PacketBatch* clones = batch->clone_batch()) output(port).push_batch(clones);
  }
};

}  // namespace flowkeel::driver
