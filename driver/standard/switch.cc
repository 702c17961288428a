/*
=c
Switch([OUTPUT])

=s classification
sends every packet to one chosen output

=d
Sends packets to one of any number of outputs, which a handler can change.

Keywords:

  OUTPUT  The output; if negative, packets are freed. Default 0.

=h switch rw
The output. Writing one that does not exist sets -1.

=h config rw
Writing sets OUTPUT.

=e
  Idle -> Switch(1) => Discard, Discard;
*/
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class Switch final : public Element {
 public:
  const char* class_name() const override { return "Switch"; }
  const char* port_count() const override { return "1/-"; }
  const char* processing() const override { return PUSH; }
  bool can_live_reconfigure() const override { return true; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    int port = 0;
    if (Args(conf, this, errh).read_p("OUTPUT", port).complete() < 0) return -1;
    if (port >= noutputs()) return errh->error("OUTPUT: output %d is not connected", port);
    _port = port;
    return 0;
  }

  void add_handlers() override { add_setting<&Switch::_port, &Switch::check_port>(this, "switch"); }
  void push_batch(int, PacketBatch* batch) override { checked_output_push_batch(_port, batch); }

 private:
  void check_port() { _port = _port < noutputs() ? _port : -1; }

  int _port = 0;
};

EXPORT_ELEMENT(Switch)

}  // namespace
}  // namespace flowkeel::driver
