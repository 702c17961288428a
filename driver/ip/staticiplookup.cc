/*
=c
StaticIPLookup(ADDRESS/LENGTH [GATEWAY] OUTPUT, ...)

=s iproute
a fixed routing table

=d
RadixIPLookup without the handlers that change routes. It is just as fast.

=h table r
A line for each route: its prefix, gateway or `-', and output.

=h lookup r
Given an address, its output and any gateway, or -1.

=h drops r
Packets that had no route.

=e
  StaticIPLookup(198.18.1.254/32 0, 198.18.1.0/24 1, 0.0.0.0/0 198.18.2.1 2)
*/
#include "driver/ip/route_element.hh"

namespace flowkeel::driver {
namespace {

class StaticIPLookup final : public RouteElement {
 public:
  const char* class_name() const override { return "StaticIPLookup"; }
};

EXPORT_ELEMENT(StaticIPLookup)

}  // namespace
}  // namespace flowkeel::driver
