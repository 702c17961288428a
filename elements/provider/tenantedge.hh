#pragma once

#include "elements/functions/functionelement.hh"

#include <flowkeel/redirect/manifest.hh>

namespace flowkeel {

/*
=c
TenantEdge([keywords])

=s flowkeel
joins one tenant's tunnels, its chain and the Internet, by its address manifest

=d
Takes IPv4 packets. Ports 0 and 1 lead to the inside and the outside of the tenant's chain, port 2 to the Internet, and port 3
to the inside of a NAT for hosts that have no public address. Each further port is a site's tunnel; sites are numbered
from 0. A packet whose source is not its site's is dropped as 'not_in_manifest'. `flowkeel pop` runs it;
docs/provider.md is the manual.

Keywords:

  PROTECTED  'SITE PREFIX'. May be repeated, as may the next two.
  BOUNCE     'SITE PREFIX': its Internet traffic comes from that site and goes back there.
  SERVICE    'PRIVATE PUBLIC': a host that has a public address of its own here.
  TRANSIT    A prefix that nothing from the Internet may name as its source.

=h drops r
A line for each reason, with its count.

=e
  edge :: TenantEdge(PROTECTED 0 198.19.0.0/24, SERVICE 198.19.0.80 198.18.11.2);
  Idle -> edge -> Discard;  Idle -> [1]edge[1] -> Discard;  Idle -> [2]edge[2] -> Discard;
  Idle -> [3]edge[3] -> Discard;  Idle -> [4]edge[4] -> Discard;
*/
class TenantEdge final : public FunctionElement {
 public:
  const char* class_name() const override { return "TenantEdge"; }
  const char* port_count() const override { return "4-132/="; }
  const char* flow_code() const override { return COMPLETE_FLOW; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;

 private:
  bool allocate(size_t, uint32_t) override { return true; }
  void process(size_t, int port, std::span<Work> batch) override;

  redirect::Manifest _manifest;
};

}  // namespace flowkeel
