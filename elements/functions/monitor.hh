#pragma once

#include "elements/functions/exporter.hh"
#include "elements/functions/functionelement.hh"

#include <flowkeel/functions/flow_meter.hh>

namespace flowkeel {

/*
=c
Monitor([keywords])

=s flowkeel
counts packets and bytes, in total and for each flow, and exports the flows

=d
Passes IPv4 and IPv6 packets from input 0 to output 0 and from input 1 to output 1, and drops only malformed
ones. All counts are replicated state: under protection, a packet leaves the chain only once it is counted on
every replica. When the table is full, new flows count only in the totals.

Keywords:

  CAPACITY           IPv4 flows. Default 262144.
  CAPACITY6          IPv6 flows, or 0. Default: CAPACITY, up to 65536.
  TIMEOUT            How long an idle flow is remembered. Default 300s.
  COLLECTOR          Where to send IPFIX over UDP: ADDRESS, ADDRESS:PORT or [IPV6]:PORT. The default port is
                     4739. May be given up to 8 times.
  IDLE_TIMEOUT       A flow is exported when it has been idle this long. Default 15s.
  ACTIVE_TIMEOUT     A busy flow is exported this often. Default 60s.
  DOMAIN             The observation domain. Default 1.
  EXPORT_MTU         The largest IP packet to a collector, 576 to 9000. Default 1500.
  TEMPLATE_INTERVAL  How often templates are sent. Default 30s.

=h packets r
Packets, both ways.

=h bytes r
Their bytes, from the IP header on.

=h count r
Flows in the table.

=h flows r
A line for each: protocol, inside end, outside end, packets and bytes out, packets and bytes in.

=h untracked r
Packets that found the table full, on this node.

=h memory r
Bytes that the tables take.

=h export r
JSON: the records that wait or found no room, and for each collector those sent and lost.

=h reload w
Takes a whole new configuration, in which anything but the capacities may differ.

=h flow_page, flow_events, flow_deleted r
For `flowkeel flows`: a page of flows, those that began or ended, and the result of the last `flow_delete`.

=h flow_delete w
Deletes a page of the flows that match. See docs/flows.md.

=h drops r
A line for each reason, with its count.

=e
  mon :: Monitor(COLLECTOR 198.19.255.9, ACTIVE_TIMEOUT 30s);
*/
class Monitor : public FunctionOf<FlowMeter> {
 public:
  const char* class_name() const override { return "Monitor"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  int initialize(ErrorHandler* errh) override;
  void cleanup(CleanupStage stage) override;
  void add_handlers() override;

 private:
  struct Settings {
    uint32_t capacity = kDefaultCapacity;
    uint32_t capacity6 = 0;
    FlowMeter::Timeouts timeouts;
    Exporter::Settings exporter;
  };

  int read(Vector<String>& conf, Settings& settings, ErrorHandler* errh);
  int apply(const Settings& settings, ErrorHandler* errh);
  static int reload(const String& text, Element* element, void*, ErrorHandler* errh);
  bool allocate(size_t part, uint32_t capacity) override;
  void process(size_t part, int port, std::span<Work> batch) override {
    _cores[part]->process(Direction(port), batch);
  }
  std::string packets() const {
    return total([](const auto& core) { return core.packets.peek(); });
  }
  std::string bytes() const {
    return total([](const auto& core) { return core.bytes.peek(); });
  }
  std::string count() const {
    return total([](const auto& core) { return core.flows.size() + core.flows6.size(); });
  }
  std::string untracked() const {
    return total([](const auto& core) { return core.untracked(); });
  }
  std::string memory() const {
    return total([](const auto& core) { return core.flows.memory() + core.flows6.memory(); });
  }
  std::string flows() const;
  std::string exported() const { return _exporter.report(); }

  uint32_t _ipv6_capacity = 0;
  Exporter _exporter{_state, ipfix::kFlowTemplates};
};

}  // namespace flowkeel
