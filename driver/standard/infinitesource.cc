/*
=c
InfiniteSource([DATA, LIMIT, BURST, ACTIVE, keywords])

=s basicsources
emits one packet again and again

=d
Emits copies of a packet as fast as it can, or whenever it is pulled. It pauses while the queues that it feeds are
full.

Keywords:

  DATA       The packet's bytes. By default, a text of more than 64.
  BURST      Packets to push in one turn, up to 8192. Default 1.
  LIMIT      End after this many packets, unless it is negative. Default -1.
  ACTIVE     If false, emit nothing. Default true.
  LENGTH     Repeat or cut DATA to this length, at most 1 MiB.
  DATASIZE   An older name for LENGTH.
  STOP       At the end, stop the driver. Default false.
  END_CALL   At the end, call this write handler. Not with STOP.
  TIMESTAMP  Set the timestamp annotation. Default true.

=h count r
Packets emitted.

=h reset w
Clears the count, so that LIMIT more are emitted.

=h data rw

=h length rw

=h limit rw

=h active rw

=h burst rw

=e
  InfiniteSource(\<0800>, LIMIT 5, STOP true) -> Print -> Discard;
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
