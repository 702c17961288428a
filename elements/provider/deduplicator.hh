#pragma once

#include "elements/common/listelement.hh"

#include <click/timer.hh>

#include <flowkeel/redundancy/link_end.hh>
#include <flowkeel/state.hh>

#include <memory>

namespace flowkeel {

/*
=c
Deduplicator(ADDRESS, PEER [, keywords])

=s flowkeel
leaves out of a link the bytes that have crossed it before

=d
Put one at each end of a plain tunnel. IPv4 packets from input 0 leave output 0 encoded, and at most 12 bytes longer.
Those from the other end enter input 1, and leave output 1 as they were. Acknowledgments also leave output 0. Other
packets pass unchanged. Either end may restart at any time, so the caches are soft state. docs/redundancy.md is the manual.

Keywords:

  ADDRESS  The source of its acknowledgments.
  PEER     Their destination.
  CACHE    For each direction: a power of two from 256 KiB to 1 GiB, the same at both ends. Default 16 MiB.

=h status r
JSON: the bytes that each direction had as 'plain' and as 'coded', and how often the other end has lost its cache.

=h drops r
A line for each reason, with its count.

=e
  near :: Deduplicator(198.18.0.1, 198.18.0.2);
  far :: Deduplicator(198.18.0.2, 198.18.0.1);
*/
class Deduplicator final : public ListElement {
 public:
  Deduplicator() : _timer(this) {}

  const char* class_name() const override { return "Deduplicator"; }
  const char* port_count() const override { return "2/2"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  int initialize(ErrorHandler* errh) override;
  void take_state(Element* old, ErrorHandler*) override;
  void add_handlers() override;
  void run_timer(Timer* timer) override;

 private:
  struct Volume {
    uint64_t plain = 0;
    uint64_t coded = 0;
  };

  void receive(int port, Packet* first) override;
  Packet* convert(int port, Packet* packet);
  Packet* make_ack();
  std::string status() const;
  std::string drops() const { return _drops.report(); }

  State _state;
  Timer _timer;
  Ipv4 _address;
  Ipv4 _peer;
  unsigned _bits = 0;
  std::unique_ptr<redundancy::LinkEnd> _end;
  std::array<Volume, 2> _volumes{};  // by input
  DropCounters _drops;
  std::recursive_mutex _turns;
};

}  // namespace flowkeel
