#include "driver/ip/route_element.hh"

#include <click/straccum.hh>

#include "driver/standard/batches.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {

int RouteElement::parse_route(const String& text, Route& route, bool prefix_suffices,
                              ErrorHandler* errh) const {
  PrefixErrorHandler errors(errh, "route '" + text.printable().substring(0, 80) + "': ");
  const ArgContext context(this, &errors);
  Vector<String> words;
  cp_spacevec(text, words);
  if (words.size() < (prefix_suffices ? 1 : 2) || words.size() > 3)
    return errors.error("expected ADDRESS/LENGTH [GATEWAY] OUTPUT");
  IPAddress mask;
  if (!IPPrefixArg(true).parse(words[0], route.network, mask, context)) return -1;
  route.network &= mask;
  route.length = mask.mask_to_prefix_len();
  if (route.length < 0) return errors.error("the mask must be ones followed by zeros");
  if (words.size() == 3 && words[1] != "-" && !IPAddressArg::parse(words[1], route.gateway, context))
    return -1;
  if (words.size() > 1 && !BoundedIntArg(0, INT32_MAX).parse(words.back(), route.output, context)) return -1;
  return route.output < noutputs() ? 0 : errors.error("output %d is not connected", route.output);
}

int RouteElement::set_route(const Route& route, ErrorHandler* errh) {
  return _table.set(route) ? 0 : errh->error("the table holds at most %d routes", RouteTable::capacity);
}

int RouteElement::configure(Vector<String>& conf, ErrorHandler* errh) {
  for (const String& text : conf) {
    if (!text) continue;
    Route route;
    if (parse_route(text, route, false, errh) < 0) return -1;
    if (_table.find(route.network, route.length))
      errh->warning("%s has two routes; the first is used", prefix_of(route).c_str());
    else if (set_route(route, errh) < 0)
      return -1;
  }
  return 0;
}

void RouteElement::add_handlers() {
  add_getter<&RouteElement::table>(this, "table");
  add_lookup<&RouteElement::lookup>(this, "lookup");
  add_data_handlers("drops", Handler::f_read, &_drops);
}

void RouteElement::push_batch(int, PacketBatch* batch) {
  Sorter sorter(this);
  FOR_EACH_PACKET_SAFE (batch, packet) {
    const Route* route = _table.lookup(packet->dst_ip_anno());
    if (unlikely(!route) && count_up(_drops) == 0)
      click_chatter("%s: no route to %s", name().c_str(), packet->dst_ip_anno().unparse().c_str());
    if (route && !route->gateway.empty()) packet->set_dst_ip_anno(route->gateway);
    sorter.add(route ? route->output : -1, packet);
  }
}

String RouteElement::table() const {
  StringAccum text;
  for (const Route& route : _table.routes()) {
    const String prefix = prefix_of(route), gateway = route.gateway.empty() ? "-" : route.gateway.unparse();
    text << prefix << (prefix.length() < 17 ? "\t\t" : "\t") << gateway
         << (gateway.length() < 9 ? "\t\t" : "\t") << route.output << '\n';
  }
  return text.take_string();
}

String RouteElement::lookup(IPAddress address) const {
  const Route* route = _table.lookup(address);
  if (!route) return "-1";
  return String(route->output) + (route->gateway.empty() ? "" : " " + route->gateway.unparse());
}

}  // namespace flowkeel::driver
