#pragma once

#include "elements/functions/functionelement.hh"

#include <flowkeel/redirect/steering.hh>

namespace flowkeel {

/*
=c
Redirector(ADDRESS, PROBE [, keywords])

=s flowkeel
sends each of a site's flows to one point of presence

=d
Takes IPv4 packets. Port 0 is the site's network, port 1 its own way to the Internet, and each further port a tunnel. A new
flow goes to the first PoP of its list whose tunnel answers pings, and stays there. A flow that comes out of a tunnel
returns by the same one. `flowkeel gateway` runs it; docs/provider.md is the manual.

Keywords:

  ADDRESS   The source of its pings.
  PROBE     Their destination, in every tunnel.
  POPS      The PoP of each tunnel, as numbers with spaces between. The lists below are alike.
  LOCAL     A prefix of this site. May be repeated, as may the next four.
  BOUNCE    A prefix of this site whose Internet traffic comes and goes by port 1, through the nearest PoP.
  SITE      'PREFIX LIST': for packets to another site.
  FROM      'PREFIX LIST': for other packets from there.
  TO        'PREFIX LIST': for the rest, by destination.
  NEAREST   The list for all else. Default: POPS.
  FAIL      With 'open', packets for the Internet pass untouched while no tunnel answers. Default 'closed'.
  DETECT    The silence after which a tunnel is down. Pings go six times as often. Default 300 ms.
  CAPACITY  Flows. Past it, new ones follow the lists packet by packet. Default 262144.

=h reload w
Takes new arguments, with the same number of POPS. Open flows stay where they are.

=h status r
JSON: each tunnel's state and round trip; flows; and the packets that have passed untouched.

=h drops r
A line for each reason, with its count.

=e
  steer :: Redirector(198.19.224.17, 198.19.224.1, POPS 1, LOCAL 198.18.1.0/24);
  Idle -> steer -> Discard;  Idle -> [1]steer[1] -> Discard;  Idle -> [2]steer[2] -> Discard;
*/
class Redirector final : public FunctionElement {
 public:
  Redirector() : _pinger(ping, this) {}

  const char* class_name() const override { return "Redirector"; }
  const char* port_count() const override { return "2-66/="; }
  const char* flow_code() const override { return COMPLETE_FLOW; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  int initialize(ErrorHandler* errh) override;
  void take_state(Element* old, ErrorHandler*) override;
  void add_handlers() override;

 private:
  int read_map(Vector<String>& conf, ErrorHandler* errh);
  bool allocate(size_t, uint32_t capacity) override { return _steering.pins.allocate(capacity); }
  void process(size_t, int port, std::span<Work> batch) override;
  static void ping(Timer* timer, void* element);
  static int reload(const String& text, Element* element, void*, ErrorHandler* errh);
  std::string status() const;

  redirect::Steering _steering;
  Timer _pinger;
};

}  // namespace flowkeel
