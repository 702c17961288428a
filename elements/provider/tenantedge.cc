#include "elements/provider/tenantedge.hh"

#include <click/confparse.hh>

namespace flowkeel {

int TenantEdge::configure(Vector<String>& conf, ErrorHandler* errh) {
  std::map<std::string, Vector<String>> prefixes;
  Vector<String> services;
  String transit = "0.0.0.0/32";
  Args args(conf, this, errh);
  for (const char* keyword : {"PROTECTED", "BOUNCE"}) args.read_all(keyword, AnyArg(), prefixes[keyword]);
  if (args.read_all("SERVICE", AnyArg(), services).read("TRANSIT", AnyArg(), transit).complete() < 0)
    return -1;
  const std::optional<Prefix> own = parse_prefix(view(transit));
  if (!own) return errh->error("TRANSIT: '%s' is not a prefix", transit.c_str());
  _manifest.transit = *own;
  for (const auto& [keyword, values] : prefixes) {
    for (const String& value : values) {
      String rest = value;
      const std::optional<uint64_t> site = parse_number(view(cp_shift_spacevec(rest)), UINT8_MAX);
      const std::optional<Prefix> prefix = parse_prefix(view(rest));
      if (!site || !prefix || redirect::Manifest::kFirstSite + static_cast<int>(*site) >= noutputs())
        return errh->error("%s: expected a site that has a port, and a prefix, not '%s'", keyword.c_str(),
                           value.c_str());
      if (!_manifest.add_prefix(*prefix, *site, keyword == "BOUNCE"))
        return errh->error("%s: %s appears twice", keyword.c_str(), rest.c_str());
    }
  }
  for (const String& value : services) {
    String rest = value;
    const std::optional<Ipv4> host = parse_ipv4(view(cp_shift_spacevec(rest)));
    const std::optional<Ipv4> shown = parse_ipv4(view(rest));
    if (!host || !shown) return errh->error("SERVICE: expected two addresses, not '%s'", value.c_str());
    if (!_manifest.add_service(*host, *shown))
      return errh->error("SERVICE: '%s' repeats an address", value.c_str());
  }
  _rewrites = _reassembles = _sets_destination = true;
  open_state(false);
  return 0;
}

void TenantEdge::process(size_t, int port, std::span<Work> batch) {
  for (Work& work : batch) {
    work.stamp = 0;
    work.drop = _manifest.route(port, work);
  }
}

EXPORT_ELEMENT(TenantEdge)

}  // namespace flowkeel
