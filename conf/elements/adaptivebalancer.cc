// AdaptiveBalancer(SERVICE, BACKEND, ... [, INTERVAL, TIMEOUT, CAPACITY])
//
// SERVICE and each BACKEND are ADDRESS:PORT. A new TCP or UDP flow to SERVICE on port 0 goes to the backend
// that has carried the fewest bytes over the last few INTERVALs (1 s), or to any of those that tie. Its
// replies on port 1 are made to come from SERVICE. A flow keeps its backend until it has been idle for
// TIMEOUT (2 hours). Past CAPACITY (65536) flows, new ones are dropped. Other packets, and fragments, pass
// unchanged.
//
// Handlers: `backends` has a line "ADDRESS:PORT FLOWS LOAD" for each, and `refused` counts those drops.
#include <click/config.h>

#include <clicknet/tcp.h>
#include <click/args.hh>
#include <click/error.hh>
#include <click/straccum.hh>
#include <click/timer.hh>
#include <flowkeel/state.hh>

#include "flow.hh"
CLICK_DECLS

class AdaptiveBalancer : public Element {
 public:
  const char* class_name() const override { return "AdaptiveBalancer"; }
  const char* port_count() const override { return "2/2"; }
  const char* processing() const override { return PUSH; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    Args args(this, errh);
    args.bind(conf).read("INTERVAL", _interval).read("TIMEOUT", _timeout).read("CAPACITY", _capacity);
    if (args.consume() < 0) return -1;
    if (_interval.msecval() <= 0) return errh->error("INTERVAL must be at least 1 ms");
    if (conf.size() < 2) return errh->error("give a service and at least one backend");
    for (int i = 0; i < conf.size(); i++) {
      Endpoint endpoint;
      if (!parse(conf[i], endpoint)) return errh->error("'%s' is not ADDRESS:PORT", conf[i].c_str());
      if (i == 0) _service = endpoint;
      if (i > 0) _backends.push_back(endpoint);
    }
    return 0;
  }

  int initialize(ErrorHandler*) override {
    _timer.initialize(this);
    _timer.schedule_after(_interval);
    return 0;
  }

  void push(int port, Packet* packet) override {
    Flow flow;
    if (flow.read(packet)) packet = port == 0 ? request(packet, flow) : reply(packet, flow);
    if (packet) output(port).push(packet);
  }

  void run_timer(Timer*) override {
    for (auto& entry : _loads) entry.second.bytes /= 2;
    sweep(
        _flows, _timeout, [](Assignment&) {}, [&](Assignment& idle) { _loads[idle.backend].flows--; });
    _timer.reschedule_after(_interval);
  }

  void add_handlers() override {
    add_data_handlers("refused", Handler::f_read, &_refused);
    add_read_handler("backends", read_backends, 0);
  }

 private:
  struct Load {
    uint64_t bytes = 0;
    uint32_t flows = 0;
  };
  struct Assignment {
    Endpoint backend;
    Timestamp seen;
  };

  static bool parse(const String& text, Endpoint& endpoint) {
    int colon = text.find_left(':');
    uint16_t port = 0;
    if (colon < 0 || !IPAddressArg().parse(text.substring(0, colon), endpoint.address) ||
        !IntArg().parse(text.substring(colon + 1), port))
      return false;
    endpoint.port = htons(port);
    return true;
  }

  Packet* request(Packet* packet, const Flow& flow) {
    if (!(flow.destination == _service)) return packet;
    if (!_flows.count(flow)) {
      if (_flows.size() >= _capacity) {
        _refused++;
        packet->kill();
        return nullptr;
      }
      Endpoint backend = least_loaded();
      _flows.set(flow, {backend, Timestamp()});
      _loads[backend].flows++;
    }
    Assignment& assignment = _flows[flow];
    charge(assignment, packet);
    return rewrite(packet, true, assignment.backend);
  }

  Packet* reply(Packet* packet, const Flow& flow) {
    Assignment* assignment = _flows.get_pointer({flow.destination, _service, flow.protocol});
    if (!assignment || !(flow.source == assignment->backend)) return packet;
    charge(*assignment, packet);
    return rewrite(packet, false, _service);
  }

  void charge(Assignment& assignment, const Packet* packet) {
    assignment.seen = Timestamp::recent_steady();
    _loads[assignment.backend].bytes += packet->length();
  }

  Endpoint least_loaded() const {
    Endpoint best = _backends[click_random(0, _backends.size() - 1)];
    for (const Endpoint& backend : _backends) {
      if (_loads.get(backend).bytes < _loads.get(best).bytes) best = backend;
    }
    return best;
  }

  static Packet* rewrite(Packet* shared, bool destination, const Endpoint& to) {
    WritablePacket* packet = shared->uniqueify();
    if (!packet) return nullptr;
    click_ip* ip = packet->ip_header();
    click_udp* ports = packet->udp_header();
    bool udp = ip->ip_p == IP_PROTO_UDP;
    uint16_t* sum = udp ? &ports->uh_sum : &packet->tcp_header()->th_sum;
    bool summed = !udp || *sum != 0;

    uint32_t from = (destination ? ip->ip_dst : ip->ip_src).s_addr;
    for (int shift : {0, 16}) {
      click_update_in_cksum(&ip->ip_sum, from >> shift, to.address.addr() >> shift);
      click_update_in_cksum(sum, from >> shift, to.address.addr() >> shift);
    }
    click_update_in_cksum(sum, destination ? ports->uh_dport : ports->uh_sport, to.port);
    // To UDP, zero means that there is no sum.
    if (udp && (!summed || *sum == 0)) *sum = summed ? 0xFFFF : 0;

    (destination ? ip->ip_dst : ip->ip_src) = to.address.in_addr();
    (destination ? ports->uh_dport : ports->uh_sport) = to.port;
    packet->set_dst_ip_anno(ip->ip_dst);
    return packet;
  }

  static String read_backends(Element* element, void*) {
    const auto* self = static_cast<AdaptiveBalancer*>(element);
    StringAccum text;
    for (const Endpoint& backend : self->_backends) {
      const Load& load = self->_loads.get(backend);
      text << backend.unparse() << ' ' << load.flows << ' ' << load.bytes << '\n';
    }
    return text.take_string();
  }

  Endpoint _service;
  Vector<Endpoint> _backends;
  Timestamp _interval = Timestamp::make_msec(1000);
  Timestamp _timeout = Timestamp::make_msec(7'200'000);
  unsigned _capacity = 65536;
  Timer _timer{this};

  FLOWKEEL_STATE HashTable<Flow, Assignment> _flows;
  FLOWKEEL_STATE HashTable<Endpoint, Load> _loads;
  FLOWKEEL_SOFT uint64_t _refused = 0;
};

CLICK_ENDDECLS
EXPORT_ELEMENT(AdaptiveBalancer)
