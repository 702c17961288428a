// One tenant's addresses at a point of presence: who may send what, and where it goes. It keeps no state.
#pragma once

#include <flowkeel/functions/function.hh>
#include <flowkeel/redirect/prefix_map.hh>

namespace flowkeel::redirect {

class Manifest {
 public:
  enum Port : uint8_t { kInside, kOutside, kInternet, kNat, kFirstSite };

  // Each is false if it repeats what is there.
  bool add_prefix(Prefix prefix, uint8_t site, bool bounced) { return owners_.add(prefix, {site, bounced}); }
  bool add_service(Ipv4 own, Ipv4 shown) {
    return shown_.emplace(own.raw, shown).second && own_.emplace(shown.raw, own).second;
  }

  // Sets the output, and may rewrite the packet.
  Drop route(unsigned port, Work& work) const;

  // The provider's own links to the chain, which nothing from outside may name.
  Prefix transit{{}, 32};

 private:
  struct Owner {
    uint8_t site;
    bool bounced;
  };

  Drop from_site(uint8_t site, Work& work) const;
  Drop leave(Work& work) const;
  Drop enter(Work& work, bool translated) const;
  bool is_foreign(Ipv4 address) const {
    return owners_.find(address) == nullptr && !transit.contains(address);
  }

  PrefixMap<Owner> owners_;
  std::unordered_map<uint32_t, Ipv4> shown_;  // by a service's private address
  std::unordered_map<uint32_t, Ipv4> own_;    // by its public one
};

}  // namespace flowkeel::redirect
