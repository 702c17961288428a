#pragma once

#include "elements/tcp/flowelement.hh"

#include <flowkeel/dpi/gateway/inspector.hh>

namespace flowkeel {

/*
=c
KeywordMatch(KEY, PROFILE [, keywords])

=s flowkeel
has a provider inspect TCP payloads that it cannot read

=d
Takes IPv4 and IPv6 packets from the inside on input 0 and from the outside on input 1, and emits them on the output of
the same number. It reassembles the TCP connections that the rules' headers name, and sends their encrypted tokens to a
KeywordDetect, in datagrams on output 2. The answers come to input 2. A segment is held until a verdict covers its last
byte, so nothing that is inspected passes while no detector answers. Other packets pass at once. docs/dpi.md is the manual.

The datagrams are not authenticated: carry them through a tunnel. The element also has the keywords of the flow layer,
which docs/tcp-flows.md lists. ENFORCE is true and cannot be turned off, except by CAPTURE. It cannot run in a chain.

Keywords:

  KEY          A file from `flowkeel private keygen`.
  PROFILE      A gateway's file from `flowkeel ids`.
  ADDRESS      The IPv6 source of the datagrams. Default fc00::1.
  DETECTOR     Their destination. Default fc00::2.
  MTU          Their greatest size. Default 1280.
  EVE          A file to which alerts are added, with the flows' real addresses.
  FLOW_MEMORY  For held packets, and for what a detector may have to be told again. Past it, the quietest connections
               are reset. Default 256 MiB.
  CAPTURE      Packets come from a file, on either input: none is held or dropped, and alerts have the packets' times.
               Default false.
  CAPACITY, ENFORCE, CHECKSUM, MIDSTREAM, BUFFER, CLIENT_BUFFER, SERVER_BUFFER, HISTORY, MEMORY
               The flow layer's.
  FILTER, ORPHAN_FILTER, RAW_FILTER, TCP_TIMEOUT, TCP_TRANSITORY_TIMEOUT
               Likewise.

=h status r
JSON: the channel's state ("up", "connecting", or "refused" by a detector with other rules), and counts.

=h alerts r
The last 256, in EVE.

=h reload w
Takes another PROFILE, or none to read the same file again. It switches, or changes nothing. Open connections go on.

=h count, buffered, event_sets, memory r
The flow layer's.

=h drops r
A line for each reason, with its count.

=e
  match :: KeywordMatch(KEY site.key, PROFILE gateway.ids, EVE eve.json);
  lan -> match -> encrypt;  decrypt -> [1]match[1] -> lan;
  match[2] -> tunnel -> [2]match;
*/
class KeywordMatch final : public FlowElement<bool> {
 public:
  const char* class_name() const override { return "KeywordMatch"; }
  const char* port_count() const override { return "3/3"; }
  const char* flow_code() const override { return "x/x"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  int initialize(ErrorHandler* errh) override;
  void add_handlers() override;
  void run_timer(Timer* timer) override;

 private:
  int set_up(Args& args, ErrorHandler* errh) override;
  void process(size_t part, int port, std::span<Work> batch) override;
  void receive(int port, Packet* first) override;
  void set_time(const Packet* packet);
  void flush();
  int load(const std::string& profile, ErrorHandler* errh);
  static int reload(const String& text, Element* element, void*, ErrorHandler* errh);
  std::string status() const;
  std::string alerts() const { return _inspector.reporter.eve.recent(); }

  dpi::Inspector _inspector{_events};
  dpi::Inspector::Settings _own;
  String _key;
  String _profile;
  String _eve;
  uint64_t _flow_memory = _own.memory;
  uint64_t _microseconds = 0;
  bool _flushing = false;
};

}  // namespace flowkeel
