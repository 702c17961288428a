#pragma once

#include "elements/common/arguments.hh"
#include "elements/common/listelement.hh"

#include <flowkeel/dpi/detect/service.hh>
#include <flowkeel/state.hh>

namespace flowkeel {

/*
=c
KeywordDetect(RULES [, keywords])

=s flowkeel
judges a gateway's encrypted tokens, and keeps its sealed web cache

=d
The provider's end of KeywordMatch. Datagrams for ADDRESS that come to input 0 are answered on output 1. All other
packets pass to the output with their input's number. docs/dpi.md is the manual.

Its state is soft: after a failover, gateways tell the new detector what it needs. The cache starts empty. It cannot run
under rollback recovery.

Keywords:

  RULES    A detector's file from `flowkeel ids`.
  SIGNER   A rule generator's public key. RULES must then have its signature.
  ADDRESS  The IPv6 address to which gateways send. Default fc00::2.
  MTU      The greatest size of an answer. Default 1280.
  MEMORY   For each gateway's flows. Past it, the quietest are forgotten until they next have data. Default 256 MiB.
  CACHE    For sealed objects. Default 0.
  EVE      A file to which alerts are added. They have no addresses.

=h status r
JSON: gateways, flows, and counts.

=h alerts r
The last 256, in EVE.

=h reload w
Takes a whole new configuration, and either switches to it or changes nothing. The rules before stay, for gateways that
have not yet switched.

=h drops r
A line for each reason, with its count.

=e
  detect :: KeywordDetect(RULES detector.ids, CACHE 1 GiB, EVE eve.json);
*/
class KeywordDetect final : public ListElement {
 public:
  KeywordDetect() { _mutex = &_turns; }

  const char* class_name() const override { return "KeywordDetect"; }
  const char* port_count() const override { return "2/2"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  int initialize(ErrorHandler* errh) override;
  void add_handlers() override;

 private:
  void receive(int port, Packet* first) override;
  int load(Vector<String>& conf, ErrorHandler* errh);
  static int reload(const String& text, Element* element, void*, ErrorHandler* errh);
  std::string status() const;
  std::string alerts() const { return _service.eve.recent(); }
  std::string drops() const { return _drops.report(); }

  State _state;
  std::recursive_mutex _turns;
  dpi::Service _service;
  DropCounters _drops;
  String _eve;
  bool _running = false;
};

}  // namespace flowkeel
