#pragma once

#include "elements/functions/functionelement.hh"

#include <flowkeel/guard/guard.hh>

namespace flowkeel {

/*
=c
ScanGuard([keywords])

=s flowkeel
blocks port scanners, and cuts off floods

=d
Takes IPv4 and IPv6 packets from the inside on input 0 and from the outside on input 1. A host that tries too many
different targets has its packets dropped as 'scan' for a time. Packets past a flood's threshold are dropped as 'flood'
until the period ends. With a Sharing element, both count the traffic of all instances. docs/guard.md is the manual.

Keywords:

  DIRECTION      What is watched: 'inbound', 'outbound' or 'both'. Default 'inbound'.
  SCAN_TARGETS   How many pairs of an address and a port a host may try in a period; 0 for any. Default 100.
  SCAN_PERIOD    Default 60 s.
  BLOCK          For how long a scanner is blocked. Default 300 s.
  FLOOD_PACKETS  How many may pass in a period; 0 for any. Default 0.
  FLOOD_PERIOD   Default 1 s.
  FLOOD_PER      What has a count of its own: 'service' for an address with a port, 'destination' or 'source'.
                 Default 'service'.
  EXEMPT         A prefix whose packets are neither counted nor dropped. May be repeated.
  CAPACITY       Pairs of a host and a target. Default 65536.

=h blocked r
A line for each host.

=h unblock w
Takes a host's address, and forgets what it has done.

=h count r
Blocked hosts.

=h unwatched r
Probes for which there was no room.

=h memory r
Bytes that the tables take.

=h drops r
A line for each reason, with its count.

=e
  guard :: ScanGuard(SCAN_TARGETS 50, FLOOD_PACKETS 100000, EXEMPT 198.18.2.0/28);
*/
class ScanGuard final : public FunctionElement, private Input {
 public:
  const char* class_name() const override { return "ScanGuard"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void add_handlers() override;

 private:
  bool allocate(size_t, uint32_t capacity) override { return _guard.allocate(capacity); }
  void process(size_t, int port, std::span<Work> batch) override { _guard.process(Direction(port), batch); }
  void run(Bytes host) override { _guard.unblock(load<Ipv6>(host.data())); }
  static int unblock(const String& text, Element* element, void*, ErrorHandler* errh);

  std::string blocked() const;
  std::string count() const { return std::to_string(_guard.blocked.size()); }
  std::string unwatched() const { return std::to_string(_guard.unwatched); }
  std::string memory() const { return std::to_string(_guard.memory()); }

  guard::Guard _guard;
};

}  // namespace flowkeel
