/*
=c
InfiniteSource([DATA, LIMIT, BURST, ACTIVE, I<keywords>])

=d
Emits packets that hold DATA as fast as it can, BURST at a time (default 1), while ACTIVE (default true). It ends
after LIMIT packets unless that is negative, the default. It pauses while the queues that it feeds are full.

=item LENGTH
Repeat or cut DATA to this length.

=item STOP, END_CALL
At the end, stop the driver, or call this write handler.

=item TIMESTAMP
Set the timestamp annotation. Default true.

=h count r
=h reset w
=h data, length, limit, burst, active rw
*/
#include "driver/standard/repeating_source.hh"

namespace flowkeel::driver {
namespace {

class InfiniteSource final : public RepeatingSource {
 public:
  const char* class_name() const override { return "InfiniteSource"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    Args args(conf, this, errh);
    return complete(args.read_p("DATA", _data)
                        .read_p("LIMIT", _limit)
                        .read_p("BURST", burst_range(), _burst)
                        .read_p("ACTIVE", _active));
  }

  void add_handlers() override {
    RepeatingSource::add_handlers();
    add_data_handlers("burst", Handler::f_read, &_burst);
    const auto write = [](const String& text, Element*, void* burst, ErrorHandler* errh) {
      return burst_range().parse(cp_uncomment(text), *static_cast<unsigned*>(burst), errh) ? 0 : -1;
    };
    add_write_handler("burst", write, &_burst);
  }

 private:
  static BoundedIntArg burst_range() { return {1, 8192}; }
  PacketBatch* generate(unsigned max) override { return repeat(max); }
};

EXPORT_ELEMENT(InfiniteSource)

}  // namespace
}  // namespace flowkeel::driver
