#pragma once

#include "elements/rewriters/rewriterelement.hh"

namespace flowkeel {

/*
=c
UDPRewriter(INPUTSPEC... [, keywords])

=s flowkeel
IPRewriter with UDP's timeouts for every flow

=d
On Click and FastClick, which have their own, this class is called FlowkeelUDPRewriter.

Each INPUTSPEC is as for IPRewriter. It rewrites TCP too, but takes no notice of its flags, and a TCP and a UDP
flow with the same addresses and ports share a mapping.

Keywords:

  TIMEOUT                Default 5min.
  STREAMING_TIMEOUT      After three packets, not all in one direction. Default TIMEOUT.
  GUARANTEE              For so long after a packet, a flow neither times out nor is evicted. Default 5s.
  MAPPING_CAPACITY       As for IPRewriter.
  REAP_INTERVAL          As for IPRewriter.
  DST_ANNO               Whether to set the destination annotation. Default true.

=h table r
The mappings, as IPRewriter lists them.

=h table_size r
Flows in the table.

=h size r
Flows in all the rewriters that share its capacity.

=h capacity rw
As for IPRewriter.

=h mapping_failures r
Flows refused for want of a port or of room.

=h drops r
A line for each reason, with its count.

=e
  rw :: UDPRewriter(pattern 198.18.2.254 1024-65535 - - 0 1, drop, TIMEOUT 30s, STREAMING_TIMEOUT 3min);
*/
class UDPRewriter : public RewriterElement {
 public:
  UDPRewriter() : RewriterElement(Rewriter::Kind::kUdp) {}

  const char* class_name() const override { return "UDPRewriter"; }
  void add_handlers() override;

 private:
  void read_keywords(Args& args) override;
};

}  // namespace flowkeel
