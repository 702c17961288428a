// The base of StaticIPLookup and RadixIPLookup.
#pragma once
#include <click/element.hh>

#include "driver/ip/route_table.hh"

namespace flowkeel::driver {

/// Provides the handlers `table`, `lookup` and `drops`.
class RouteElement : public Element {
 public:
  const char* port_count() const override { return "1/-"; }
  const char* processing() const override { return PUSH; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void add_handlers() override;
  void push_batch(int port, PacketBatch* batch) override;

 protected:
  /// `PREFIX [GATEWAY] OUTPUT`, or with `prefix_suffices` also `PREFIX` alone, whose output is then -1.
  int parse_route(const String& text, Route& route, bool prefix_suffices, ErrorHandler* errh) const;
  int set_route(const Route& route, ErrorHandler* errh);
  static String prefix_of(const Route& route) { return route.network.unparse() + "/" + String(route.length); }

  RouteTable _table;

 private:
  String table() const;
  String lookup(IPAddress address) const;

  uint64_t _drops = 0;
};

}  // namespace flowkeel::driver
