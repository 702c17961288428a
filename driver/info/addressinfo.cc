/*
=c
AddressInfo(NAME ADDRESS [ADDRESS...], ...)

=s information
gives names to addresses

=d
Lets other elements' arguments say NAME in place of an address. One name can stand for an IPv4 address, an IPv4
prefix and an Ethernet address at once; the argument's type decides which is meant. An ADDRESS such as
198.18.1.254/24 gives both an address and a prefix. IPv6 addresses and prefixes are accepted too. A name defined
inside a compound is known only there.

A suffix settles the choice: NAME:ip, NAME:ipnet or NAME:eth. NAME:bcast is the prefix's broadcast address, and
NAME:gw its first host. Where either an address or a prefix would do, a bare NAME is the address.

A name that is not defined is taken for a network device's, and means its Ethernet address, its first IPv4
address and prefix, or with :gw its default gateway. This needs no AddressInfo.

=e
  AddressInfo(lan 198.18.1.254/24 02:00:00:00:00:01, peer 02:00:00:00:00:02);
  Idle -> EtherEncap(0x0800, lan, peer) -> Discard;
*/
#include <click/element.hh>
#include <click/nameinfo.hh>

#include "driver/api/compound_names.hh"

namespace flowkeel::driver {
namespace {

class AddressNames final : public Element {
 public:
  const char* class_name() const override { return "AddressInfo"; }
  int configure_phase() const override { return CONFIGURE_PHASE_FIRST; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    for (const String& argument : conf) {
      Vector<String> words;
      cp_spacevec(argument, words);
      if (words.size() == 1) errh->error("expected 'NAME ADDRESS...', not '%.80s'", argument.c_str());
      for (int i = 1; i < words.size(); ++i)
        if (!define_ethernet(words[0], words[i], errh) && !define_ipv4(words[0], words[i], errh) &&
            !define_ipv6(words[0], words[i], errh))
          errh->error("%.80s: expected an IP address, a prefix or an Ethernet address, not '%.80s'",
                      words[0].c_str(), words[i].printable().c_str());
    }
    return errh->nerrors() ? -1 : 0;
  }

 private:
  template <typename T>
  void define(uint32_t type, const String& name, const T& value, ErrorHandler* errh) {
    const String* earlier = NameInfo::defined(type, this, compound_prefix(this->name()), name);
    if (earlier && earlier->view() != std::string_view(reinterpret_cast<const char*>(&value), sizeof value))
      errh->warning("'%s' had another address of this kind, which is replaced", name.c_str());
    NameInfo::define(type, this, name, &value, sizeof value);
  }

  bool define_ethernet(const String& name, const String& text, ErrorHandler* errh) {
    EtherAddress address;
    if (!EtherAddressArg::parse(text, address)) return false;
    define(NameInfo::T_ETHERNET_ADDR, name, address, errh);
    return true;
  }

  bool define_ipv4(const String& name, const String& text, ErrorHandler* errh) {
    IPAddress prefix[2];
    if (!IPPrefixArg(true).parse(text, prefix[0], prefix[1])) return false;
    const bool has_mask = text.find_left('/') >= 0;
    if (has_mask) define(NameInfo::T_IP_PREFIX, name, prefix, errh);
    // A network's own address, as in 198.18.0.0/15, names no host.
    if (prefix[1] == IPAddress::make_broadcast() || !(prefix[0] & ~prefix[1]).empty())
      define(NameInfo::T_IP_ADDR, name, prefix[0], errh);
    return true;
  }

  bool define_ipv6(const String& name, const String& text, ErrorHandler* errh) {
    const int slash = text.find_left('/');
    struct {
      in6_addr address;
      int length;
    } prefix{{}, 128};
    if (inet_pton(AF_INET6, (slash < 0 ? text : text.substring(0, slash)).c_str(), &prefix.address) != 1 ||
        (slash >= 0 && !BoundedIntArg(0, 128, 10).parse(text.substring(slash + 1), prefix.length)))
      return false;
    if (slash >= 0) define(NameInfo::T_IP6_PREFIX, name, prefix, errh);
    NameInfo::define(NameInfo::T_IP6_ADDR, this, name, &prefix.address, sizeof prefix.address);
    return true;
  }
};

EXPORT_ELEMENT(AddressNames)

}  // namespace
}  // namespace flowkeel::driver
