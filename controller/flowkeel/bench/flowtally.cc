// For the benchmark: a plain element whose annotated state is written by every packet.
#include <click/config.h>

#include <clicknet/ip.h>
#include <clicknet/udp.h>
#include <click/element.hh>
#include <click/hashtable.hh>
#include <flowkeel/state.hh>
CLICK_DECLS

class FlowTally : public Element {
 public:
  const char* class_name() const override { return "FlowTally"; }
  const char* port_count() const override { return "2/2"; }
  const char* processing() const override { return PUSH; }

  void push(int port, Packet* packet) override {
    uint64_t source = packet->ip_header()->ip_src.s_addr;
    _by_flow[source << 16 | packet->udp_header()->uh_sport] += packet->length();
    _bytes += packet->length();
    output(port).push(packet);
  }

  void add_handlers() override { add_read_handler("count", read_count, 0); }

 private:
  static String read_count(Element* element, void*) {
    return String(static_cast<FlowTally*>(element)->_by_flow.size());
  }

  FLOWKEEL_STATE HashTable<uint64_t, uint64_t> _by_flow;
  FLOWKEEL_STATE uint64_t _bytes = 0;
};

CLICK_ENDDECLS
EXPORT_ELEMENT(FlowTally)
