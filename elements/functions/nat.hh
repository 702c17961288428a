#pragma once

#include "elements/functions/functionelement.hh"
#include "elements/functions/natarguments.hh"

#include <flowkeel/nat/event_log.hh>

#include <flowkeel/nat/shared.hh>

namespace flowkeel {

/*
=c
NAT(ADDRESS [, keywords])

=s flowkeel
translates addresses and ports for TCP, UDP and ping

=d
Gives IP packets from input 0 a public source address and port, and emits them on output 0. Translates packets
on input 1 back, to output 1. A packet from input 0 to a public address is turned round to output 1. ICMP errors
are translated in both directions, with the header that they quote. Fragments may come in any order. A TCP mapping
must begin with a SYN. Other protocols are dropped. Packets of an IP version that has no ADDRESS pass unchanged.

A host keeps one public address. When no port is free or the table is full, the packet is dropped and no mapping
is evicted. docs/nat.md describes the behaviour, and how it meets RFC 4787, 5382 and 5508.

Keywords:

  ADDRESS                 A public IPv4 or IPv6 address, a range 'FIRST-LAST' or a prefix. May be repeated.
  SCOPE6                  An IPv6 prefix that holds the inside hosts and the public addresses. Other hosts'
                          packets pass unchanged. Default ::/0.
  PORTS                   The public ports. Default 1024-65535.
  PORT_CHOICE             'preserve': a host keeps its own port if that is free. 'random': no port can be
                          foretold. Default 'preserve'.
  PARITY                  Whether an even port gets an even one, and an odd port an odd one. Default false.
  MAPPING                 'endpoint': an inside address and port have one mapping. 'flow': each 5-tuple has its
                          own, which only its peer may send to; ports are then shared between peers. Default
                          'endpoint'.
  FILTERING               Who may send to an endpoint mapping. 'endpoint': anyone. 'address': the hosts that it
                          has sent to. 'address-and-port': only the ports that it has sent to. Default 'endpoint'.
  INBOUND_REFRESH         Whether packets from outside keep a mapping alive. Default true.
  FORWARD                 A port forward, 'tcp|udp [ADDRESS:]PORTS ADDRESS[:PORTS]', the public side first; or
                          'icmp [ADDRESS] ADDRESS' for pings. An IPv6 address before a port is in brackets. May be
                          repeated.
  HOST_LIMIT              The most entries that one inside host may have. Default none.
  FORWARD_LIMIT           The most connections that all forwards may have. Default half the capacity.
  SHARED                  Lets a Sharing element share the mappings, and hands out only leased ports. Default false.
  REJECT                  Whether a host that is refused a mapping gets an ICMP error. Default false.
  CAPACITY                Entries for IPv4. Default 262144.
  CAPACITY6               Entries for IPv6. Default the lesser of CAPACITY and 65536.
  TCP_TIMEOUT             For an established connection. Default 7440s.
  TCP_TRANSITORY_TIMEOUT  For one that is opening. Default 240s.
  TCP_CLOSING_TIMEOUT     For one that has closed. Default TCP_TRANSITORY_TIMEOUT.
  UDP_TIMEOUT             Default 300s.
  ICMP_TIMEOUT            Default 60s.
  COLLECTOR               Where to send NAT events by IPFIX (RFC 8158). This and the next three are as for Monitor.
  DOMAIN                  The observation domain. Default 1.
  EXPORT_MTU              Default 1500.
  TEMPLATE_INTERVAL       Default 30s.

=h count r
Entries in the tables.

=h mappings r
A line for each: protocol, inside endpoint, public endpoint and, if it is for one peer only, the peer.

=h memory r
Bytes that the tables take.

=h reload w
Takes all the arguments anew. Only the forwards and the export may differ, and connections that are open go on.

=h export r
JSON: the records that wait or found no room, and for each collector those sent and lost.

=h flow_page, flow_events, flow_deleted r
For `flowkeel flows`: a page of mappings, those that began or ended, and the result of the last `flow_delete`.

=h flow_delete w
Deletes a page of the mappings that match. See docs/flows.md.

=h drops r
A line for each reason, with its count.

=e
  nat :: NAT(198.18.2.254, PORTS 20000-60000, FORWARD tcp 80 198.18.1.10:8080);
*/
class NAT : public FunctionOf<nat::Nat> {
 public:
  const char* class_name() const override { return "NAT"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  int initialize(ErrorHandler* errh) override;
  void cleanup(CleanupStage stage) override;
  void add_handlers() override;

 private:
  template <class Key>
  void set_up(std::optional<nat::Translator<Key>>& translator, const NatArguments::Version<Key>& version,
              unsigned shard);
  uint32_t share(uint32_t whole) const { return (whole - 1) / _state.shards() + 1; }
  bool allocate(size_t part, uint32_t capacity) override;
  void process(size_t part, int port, std::span<Work> batch) override;
  std::optional<uint64_t> knowledge_of(int port, Bytes packet, Drop drop) const override;
  static int reload(const String& text, Element* element, void*, ErrorHandler* errh);

  // For handlers: the sum of what `get` returns for each translator.
  template <class Get>
  std::string sum(Get get) const {
    return total([&](const nat::Nat& core) {
      return (core.four ? get(*core.four) : 0) + (core.six ? get(*core.six) : 0);
    });
  }
  std::string count() const {
    return sum([](const auto& translator) { return translator.mappings.size(); });
  }
  std::string memory() const {
    return sum([](const auto& translator) { return translator.memory(); });
  }
  std::string mappings() const;
  std::string exported() const { return _exporter.report(); }

  NatArguments _arguments;          // as first configured
  std::deque<nat::EventLog> _logs;  // one for each core
  std::optional<nat::SharedMappings<FlowKey>> _shared;
  std::optional<nat::SharedMappings<FlowKey6>> _shared6;
  Exporter _exporter{_state, ipfix::kNatTemplates};
};

}  // namespace flowkeel
