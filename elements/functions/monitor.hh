#pragma once

#include "elements/functions/functionelement.hh"

#include <flowkeel/functions/flow_meter.hh>

namespace flowkeel {

/*
=c
Monitor([keywords])

=s flowkeel
counts packets and bytes, in total and for each flow

=d
Passes IP packets from input 0 to output 0 and from input 1 to output 1, and drops only malformed ones. All
counts are replicated state: under protection, a packet leaves the chain only once it is counted on every
replica. When the table is full, new flows count only in the totals.

Keywords:

  CAPACITY  Flows. Default 262144.
  TIMEOUT   How long an idle flow is remembered. Default 300s.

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
Bytes that the table takes.

=h drops r
A line for each reason, with its count.
*/
class Monitor : public FunctionOf<FlowMeter> {
 public:
  const char* class_name() const override { return "Monitor"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void add_handlers() override;

 private:
  bool allocate(size_t part, uint32_t capacity) override { return _cores[part]->flows.allocate(capacity); }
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
    return total([](const auto& core) { return core.flows.size(); });
  }
  std::string untracked() const {
    return total([](const auto& core) { return core.flows.refusals(); });
  }
  std::string memory() const {
    return total([](const auto& core) { return core.flows.memory(); });
  }
  std::string flows() const;
};

}  // namespace flowkeel
