#include <flowkeel/redirect/manifest.hh>

#include <flowkeel/net/rewrite.hh>

namespace flowkeel::redirect {
namespace {

Ipv4 source_in(const Work& work) { return load<Ipv4>(work.ip + ip::kSource); }
Ipv4 destination_in(const Work& work) { return load<Ipv4>(work.ip + ip::kDestination); }

void readdress(Work& work, Ipv4 source, Ipv4 destination) {
  const FlowKey to{FlowKey::of(source, {}, destination, {}, 0).addresses, work.flow.key.rest};
  work.flow.kind == Flow::kOther ? void(rewrite_addresses(work.ip, to.addresses))
                                 : rewrite(work.ip, work.flow, to);
}

}  // namespace

Drop Manifest::from_site(uint8_t site, Work& work) const {
  const Owner* sender = owners_.find(source_in(work));
  work.output = kInside;
  if (sender != nullptr && sender->site == site) return Drop::kNone;
  const Owner* receiver = owners_.find(destination_in(work));
  work.output = kOutside;
  const bool bounced = receiver != nullptr && receiver->site == site && receiver->bounced;
  return bounced && is_foreign(source_in(work)) ? Drop::kNone : Drop::kNotInManifest;
}

// Traffic between sites turns round, and so meets the chain as it would each site's own.
Drop Manifest::leave(Work& work) const {
  const Owner* sender = owners_.find(source_in(work));
  if (sender == nullptr) return Drop::kNotInManifest;
  if (transit.contains(source_in(work)) || transit.contains(destination_in(work))) return Drop::kMartian;
  const bool turns = owners_.find(destination_in(work)) != nullptr;
  work.output = turns ? kOutside : kFirstSite + sender->site;
  if (turns || sender->bounced) return Drop::kNone;
  // By the key, so that a router's error about a service's flow is translated too.
  if (Drop drop = parse_flow({work.ip, work.size}, work.flow); drop != Drop::kNone) return drop;
  const auto shown = shown_.find(work.flow.key.source().raw);
  work.output = shown == shown_.end() ? kNat : kInternet;
  if (shown != shown_.end()) readdress(work, shown->second, work.flow.key.destination());
  return Drop::kNone;
}

Drop Manifest::enter(Work& work, bool translated) const {
  if (!is_foreign(source_in(work))) return Drop::kMartian;
  work.output = kOutside;
  if (translated) return Drop::kNone;
  const auto own = own_.find(destination_in(work).raw);
  if (own == own_.end()) return Drop::kNotInManifest;
  if (Drop drop = parse_flow({work.ip, work.size}, work.flow); drop != Drop::kNone) return drop;
  readdress(work, work.flow.key.source(), own->second);
  return Drop::kNone;
}

Drop Manifest::route(unsigned port, Work& work) const {
  if (work.is_ipv6()) return Drop::kUnsupported;
  if (Drop drop = ip::check_lengths({work.ip, work.size}); drop != Drop::kNone) return drop;
  if (port >= kFirstSite) return from_site(port - kFirstSite, work);
  if (port != kInside) return port == kOutside ? leave(work) : enter(work, port == kNat);
  const Owner* receiver = owners_.find(destination_in(work));
  if (receiver == nullptr) return Drop::kNotInManifest;
  work.output = kFirstSite + receiver->site;
  return Drop::kNone;
}

}  // namespace flowkeel::redirect
