/*
=c
RadixIPLookup(ADDRESS/LENGTH [GATEWAY] OUTPUT, ...)

=s iproute
a routing table that can be changed

=d
Sends each packet to the output of the longest prefix that holds its destination annotation, and sets that
annotation to the route's gateway if it has one. A packet with no route is counted and freed, and the first is
reported. Of two arguments with one prefix the first is used. The table holds up to 2,097,152 routes.

Routes written through handlers are not replicated, and do not outlive a hot-swap.

=h table r
A line for each route: its prefix, gateway or `-', and output.

=h lookup r
Given an address, its output and any gateway, or -1.

=h drops r
Packets that had no route.

=h add w
Takes a route, and fails if its prefix has one.

=h set w
Takes a route, which replaces any that its prefix has.

=h remove w
Takes a prefix, or a whole route that must match.

=h ctrl w
Takes lines that each start with `add', `set' or `remove'. If one fails, none takes effect.

=h flush w
Removes every route.

=e
  RadixIPLookup(198.18.1.0/24 0, 0.0.0.0/0 198.18.2.1 1)
*/
#include "driver/ip/route_element.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class RadixIPLookup final : public RouteElement {
 public:
  const char* class_name() const override { return "RadixIPLookup"; }

  void add_handlers() override {
    RouteElement::add_handlers();
    for (const char* verb : {"add", "set", "remove"}) add_write_handler(verb, write_one, verb);
    add_setter<&RadixIPLookup::control>(this, "ctrl");
    add_button<&RadixIPLookup::flush>(this, "flush");
  }

 private:
  static int write_one(const String& text, Element* element, void* verb, ErrorHandler* errh) {
    Route former;
    return static_cast<RadixIPLookup*>(element)->change(static_cast<const char*>(verb), cp_uncomment(text),
                                                        former, errh);
  }

  /// `former` gets the route that the prefix had, with output -1 if it had none.
  int change(const String& verb, const String& text, Route& former, ErrorHandler* errh) {
    if (verb != "add" && verb != "set" && verb != "remove")
      return errh->error("expected add, set or remove, not '%.80s'", verb.printable().c_str());
    Route route;
    if (parse_route(text, route, verb == "remove", errh) < 0) return -1;
    const Route* present = _table.find(route.network, route.length);
    former = present ? *present : Route{route.network, {}, route.length};
    if (verb == "add" && present) return errh->error("%s has a route already", prefix_of(route).c_str());
    if (verb != "remove") return set_route(route, errh);
    if (!present ||
        (route.output >= 0 && (route.output != present->output || route.gateway != present->gateway)))
      return errh->error("there is no route '%.80s'", text.printable().c_str());
    _table.remove(route.network, route.length);
    return 0;
  }

  int control(const String& text, ErrorHandler* errh) {
    Vector<Route> undo;
    for (const char *at = text.begin(), *end; at < text.end(); at = end + 1) {
      end = std::find(at, text.end(), '\n');
      String line(at, end);
      const String verb = cp_shift_spacevec(line);
      if (!verb || change(verb, line, undo.emplace_back(), errh) >= 0) continue;
      for (undo.pop_back(); !undo.empty(); undo.pop_back()) {
        const Route& former = undo.back();
        former.output < 0 ? _table.remove(former.network, former.length) : void(_table.set(former));
      }
      return -1;
    }
    return 0;
  }

  void flush() { _table = {}; }
};

EXPORT_ELEMENT(RadixIPLookup)

}  // namespace
}  // namespace flowkeel::driver
