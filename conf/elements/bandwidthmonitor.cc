// BandwidthMonitor([INTERVAL, TIMEOUT, CAPACITY])
//
// Counts the bytes that each inside host sends (port 0) and receives (port 1), and their rate over the last
// few INTERVALs (1 s). It forgets a host that has been idle for TIMEOUT (300 s), and tracks at most CAPACITY
// (65536).
//
// Handlers: `hosts` has a line "ADDRESS SENT RECEIVED BYTES_PER_SECOND" for each, `bytes` is the total,
// `untracked` counts the packets of hosts that found the table full, and a write to `reset` starts again.
#include <click/config.h>

#include <click/args.hh>
#include <click/error.hh>
#include <click/straccum.hh>
#include <click/timer.hh>
#include <flowkeel/state.hh>

#include "flow.hh"
CLICK_DECLS

class BandwidthMonitor : public Element {
 public:
  const char* class_name() const override { return "BandwidthMonitor"; }
  const char* port_count() const override { return "2/2"; }
  const char* processing() const override { return PUSH; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    Args args(conf, this, errh);
    if (args.read("INTERVAL", _interval).read("TIMEOUT", _timeout).read("CAPACITY", _capacity).complete() < 0)
      return -1;
    return _interval.msecval() > 0 ? 0 : errh->error("INTERVAL must be at least 1 ms");
  }

  int initialize(ErrorHandler*) override {
    _timer.initialize(this);
    _timer.schedule_after(_interval);
    return 0;
  }

  void push(int port, Packet* packet) override {
    IPAddress address = port == 0 ? packet->ip_header()->ip_src : packet->ip_header()->ip_dst;
    _bytes += packet->length();
    if (_hosts.size() < _capacity || _hosts.count(address)) {
      Host& host = _hosts[address];
      host.bytes[port] += packet->length();
      host.recent += packet->length();
      host.seen = Timestamp::recent_steady();
    } else {
      _untracked++;
    }
    output(port).push(packet);
  }

  void run_timer(Timer*) override {
    auto average = [&](Host& host) {
      uint64_t rate = (host.rate + host.recent * 1000 / _interval.msecval()) / 2;
      // A host that has been quiet for a while is not written, and so costs the log nothing.
      if (rate == host.rate && host.recent == 0) return;
      host.rate = rate;
      host.recent = 0;
    };
    sweep(_hosts, _timeout, average, [](Host&) {});
    _timer.reschedule_after(_interval);
  }

  void add_handlers() override {
    add_data_handlers("bytes", Handler::f_read, &_bytes);
    add_data_handlers("untracked", Handler::f_read, &_untracked);
    add_read_handler("hosts", read_hosts, 0);
    add_write_handler("reset", reset, 0, Handler::f_button);
  }

 private:
  struct Host {
    uint64_t bytes[2] = {};
    uint64_t recent = 0;
    uint64_t rate = 0;
    Timestamp seen;
  };

  static String read_hosts(Element* element, void*) {
    StringAccum text;
    for (const auto& entry : static_cast<BandwidthMonitor*>(element)->_hosts) {
      const Host& host = entry.second;
      text << entry.first.unparse() << ' ' << host.bytes[0] << ' ' << host.bytes[1] << ' ' << host.rate
           << '\n';
    }
    return text.take_string();
  }

  static int reset(const String&, Element* element, void*, ErrorHandler*) {
    auto* self = static_cast<BandwidthMonitor*>(element);
    self->_hosts.clear();
    self->_bytes = self->_untracked = 0;
    return 0;
  }

  Timestamp _interval = Timestamp::make_msec(1000);
  Timestamp _timeout = Timestamp::make_msec(300'000);
  unsigned _capacity = 65536;
  Timer _timer{this};

  FLOWKEEL_STATE HashTable<IPAddress, Host> _hosts;
  FLOWKEEL_STATE uint64_t _bytes = 0;
  FLOWKEEL_SOFT uint64_t _untracked = 0;
};

CLICK_ENDDECLS
EXPORT_ELEMENT(BandwidthMonitor)
