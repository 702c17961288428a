// Elements in the style that users write for Click: one packet at a time, and no knowledge of batches.
// clang-format off
#include <click/config.h>
#include <click/args.hh>
#include <click/element.hh>
#include <click/straccum.hh>
#include <click/timer.hh>
// clang-format on

CLICK_DECLS
namespace sample {

/// Adds TEXT at both ends of each packet.
class Wrap : public Element {
 public:
  const char* class_name() const override { return "Wrap"; }
  const char* port_count() const override { return PORTS_1_1; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    return Args(conf, this, errh).read_mp("TEXT", _text).complete();
  }
  Packet* simple_action(Packet* packet) override {
    WritablePacket* longer = packet->push(_text.length());
    if (longer) longer = longer->put(_text.length());
    if (!longer) return nullptr;
    memcpy(longer->data(), _text.data(), _text.length());
    memcpy(longer->end_data() - _text.length(), _text.data(), _text.length());
    return longer;
  }

 private:
  String _text;
};

/// Passes every second packet.
class Halve : public Element {
 public:
  const char* class_name() const override { return "Halve"; }
  const char* port_count() const override { return PORTS_1_1; }
  void push(int, Packet* packet) override { checked_output_push(_count++ % 2, packet); }
  Packet* pull(int) override {
    Packet* kept = input(0).pull();
    if (Packet* dropped = input(0).pull()) dropped->kill();
    return kept;
  }

 private:
  int _count = 0;
};

/// Shows its arguments in a handler, and counts the periods that have passed.
class Describe : public Element {
 public:
  const char* class_name() const override { return "Describe"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    IPAddress network, mask;
    Vector<String> tags;
    Wrap* peer = nullptr;
    if (Args(conf, this, errh)
            .read_mp("PERIOD", SecondsArg(3), _period_msec)
            .read("NET", IPPrefixArg(), network, mask)
            .read_all("TAG", AnyArg(), tags)
            .read("PEER", ElementCastArg("Wrap"), peer)
            .complete() < 0)
      return -1;
    StringAccum text;
    text << _period_msec << ' ' << network << ' ' << mask << ' ' << cp_unargvec(tags);
    if (peer) text << ' ' << peer->name();
    _description = text.take_string();
    return 0;
  }
  void add_handlers() override {
    add_data_handlers("description", Handler::f_read, &_description);
    add_data_handlers("periods", Handler::f_read, &_periods);
  }
  int initialize(ErrorHandler*) override {
    _timer.initialize(this);
    _timer.schedule_after_msec(_period_msec);
    return 0;
  }
  void run_timer(Timer*) override {
    ++_periods;
    _timer.reschedule_after_msec(_period_msec);
  }

 private:
  Timer _timer{this};
  uint32_t _period_msec = 0, _periods = 0;
  String _description;
};

EXPORT_ELEMENT(Wrap)
EXPORT_ELEMENT(Halve)
EXPORT_ELEMENT(Describe)

}  // namespace sample
CLICK_ENDDECLS

extern "C" void cleanup_module() { click_chatter("sample: cleaned up"); }
