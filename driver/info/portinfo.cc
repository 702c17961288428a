/*
=c
PortInfo(NAME PORT[/PROTOCOL] [ALIAS...], ...)

=s information
gives names to TCP and UDP ports

=d
Lets other elements' arguments say NAME or an ALIAS in place of PORT. PROTOCOL is tcp or udp; without it the
name serves for both. Text after `#' is ignored, so a line of /etc/services is a valid argument. A name defined
inside a compound is known only there.

Common services, and those in /etc/services, need no PortInfo.

=e
  PortInfo(game 7000/udp, admin 8443)
*/
#include <click/element.hh>
#include <click/nameinfo.hh>

namespace flowkeel::driver {
namespace {

class PortInfo final : public Element {
 public:
  const char* class_name() const override { return "PortInfo"; }
  int configure_phase() const override { return CONFIGURE_PHASE_FIRST; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    for (const String& argument : conf) {
      Vector<String> words;
      cp_spacevec(String(argument.view().substr(0, argument.view().find('#'))), words);
      if (!words.empty() && !define(words))
        errh->error("expected 'NAME PORT[/PROTOCOL]', not '%.80s'", argument.printable().c_str());
    }
    return errh->nerrors() ? -1 : 0;
  }

 private:
  bool define(Vector<String>& words) {
    if (words.size() < 2) return false;
    const String place = words[1];
    words.erase(words.begin() + 1);
    const int slash = place.find_left('/');
    uint16_t port = 0;
    Vector<int> protocols{IPPROTO_TCP, IPPROTO_UDP};
    if (!IntArg().parse(slash < 0 ? place : place.substring(0, slash), port)) return false;
    if (slash >= 0) {
      protocols.resize(1);
      if (!NamedIntArg(NameInfo::T_IP_PROTO).parse(place.substring(slash + 1), protocols[0]) ||
          protocols[0] < 0 || protocols[0] > UINT8_MAX)
        return false;
    }
    for (const int protocol : protocols)
      for (const String& name : words) NameInfo::define_int(NameInfo::T_IP_PORT + protocol, this, name, port);
    return true;
  }
};

EXPORT_ELEMENT(PortInfo)

}  // namespace
}  // namespace flowkeel::driver
