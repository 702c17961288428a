// PriorityMarker([THRESHOLD, HIGH, LOW, TIMEOUT, CAPACITY])
//
// Favours short flows. The first THRESHOLD (1000000) bytes of a TCP or UDP flow get the DSCP HIGH (34), and
// the rest LOW (8). A flow starts again when it has been idle for TIMEOUT (60 s). Past CAPACITY (65536)
// flows, new ones get LOW. Other packets pass unchanged.
//
// Handlers: `threshold` can be read and written, and `demoted` counts the flows that have passed it.
//
// This element has a lock of its own, so the pass logs its order and adds none for what it guards.
#include <click/config.h>

#include <click/args.hh>
#include <click/error.hh>
#include <click/sync.hh>
#include <click/timer.hh>
#include <flowkeel/state.hh>

#include "flow.hh"
CLICK_DECLS

class PriorityMarker : public Element {
 public:
  const char* class_name() const override { return "PriorityMarker"; }
  const char* port_count() const override { return PORTS_1_1; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    Args args(conf, this, errh);
    args.read("THRESHOLD", _threshold).read("HIGH", _high).read("LOW", _low);
    if (args.read("TIMEOUT", _timeout).read("CAPACITY", _capacity).complete() < 0) return -1;
    return _high < 64 && _low < 64 ? 0 : errh->error("a DSCP is from 0 to 63");
  }

  int initialize(ErrorHandler*) override {
    _timer.initialize(this);
    _timer.schedule_after_sec(1);
    return 0;
  }

  Packet* simple_action(Packet* shared) override {
    Flow flow;
    if (!flow.read(shared)) return shared;
    _lock.acquire();
    unsigned dscp = is_short(flow, shared->length()) ? _high : _low;
    _lock.release();

    WritablePacket* packet = shared->uniqueify();
    if (!packet) return nullptr;
    click_ip* ip = packet->ip_header();
    uint8_t tos = dscp << 2 | (ip->ip_tos & 3);
    click_update_in_cksum(&ip->ip_sum, htons(ip->ip_tos), htons(tos));
    ip->ip_tos = tos;
    return packet;
  }

  void run_timer(Timer*) override {
    _lock.acquire();
    sweep(
        _flows, _timeout, [](Service&) {}, [](Service&) {});
    _lock.release();
    _timer.reschedule_after_sec(1);
  }

  void add_handlers() override {
    add_data_handlers("demoted", Handler::f_read, &_demoted);
    add_data_handlers("threshold", Handler::f_read, &_threshold);
    add_write_handler("threshold", write_threshold, 0);
  }

 private:
  struct Service {
    uint64_t bytes = 0;
    bool demoted = false;
    Timestamp seen;
  };

  bool is_short(const Flow& flow, uint32_t length) {
    if (_flows.size() >= _capacity && !_flows.count(flow)) return false;
    Service& service = _flows[flow];
    service.seen = Timestamp::recent_steady();
    service.bytes += length;
    if (service.bytes > _threshold && !service.demoted) {
      service.demoted = true;
      _demoted++;
    }
    return !service.demoted;
  }

  static int write_threshold(const String& text, Element* element, void*, ErrorHandler* errh) {
    uint64_t threshold = 0;
    if (!IntArg().parse(text.trim_space(), threshold))
      return errh->error("the threshold is a number of bytes");
    auto* self = static_cast<PriorityMarker*>(element);
    self->_lock.acquire();
    self->_threshold = threshold;
    self->_lock.release();
    return 0;
  }

  unsigned _high = 34;
  unsigned _low = 8;
  Timestamp _timeout = Timestamp::make_msec(60'000);
  unsigned _capacity = 65536;
  Timer _timer{this};

  Spinlock _lock;
  FLOWKEEL_STATE HashTable<Flow, Service> _flows;
  FLOWKEEL_STATE uint64_t _threshold = 1'000'000;
  FLOWKEEL_STATE uint64_t _demoted = 0;
};

CLICK_ENDDECLS
EXPORT_ELEMENT(PriorityMarker)
