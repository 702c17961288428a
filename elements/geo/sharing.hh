#pragma once

#include "elements/functions/functionelement.hh"

#include <flowkeel/geo/sockets.hh>

namespace flowkeel {

/*
=c
Sharing(ADDRESS [, keywords])

=s flowkeel
keeps a function's convergent state equal with that of its other instances

=d
Name it FUNCTION/Sharing. It then shares the convergent objects of the element or compound FUNCTION, over the kernel's UDP
and TCP, with the instances that a roster lists. Firewall, NAT and RateLimiter need SHARED true. The router must have one
thread. docs/convergent.md is the manual.

Keywords:

  ADDRESS      Its own, as A.B.C.D:PORT.
  MULTICAST    A group, likewise. Instances that it does not reach get unicast. Default none.
  LOG_LIMIT    What is kept of each instance's log. One that is further behind gets a snapshot. Default 16 MiB.
  LEAST_DELAY  Changes are gathered for at least this long. Default 1 ms.
  MOST_DELAY   And for at most this long, when round trips show a queue. Default 100 ms.

=h roster w
Takes JSON: the members, and the key.

=h status r
JSON: its standing, its peers, and counts.

=e
  fw :: Firewall(RULES edge.rules, SHARED true);
  fw/Sharing :: Sharing(198.18.3.1:7700, MULTICAST 239.76.0.1:7699);
*/
class Sharing final : public Element {
 public:
  Sharing() : _timer(this) {}

  const char* class_name() const override { return "Sharing"; }
  const char* port_count() const override { return PORTS_0_0; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  int initialize(ErrorHandler* errh) override;
  void add_handlers() override;
  void run_timer(Timer* timer) override;

 private:
  void keep_time();
  void work();
  static int write_roster(const String& text, Element* element, void*, ErrorHandler* errh);
  static String read_status(Element* element, void*);

  State _state;
  Timer _timer;
  std::optional<geo::Sockets> _sockets;
  std::optional<geo::Instance> _instance;
  std::vector<FunctionElement*> _functions;
  std::string _fault;
};

}  // namespace flowkeel
