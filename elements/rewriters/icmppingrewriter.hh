#pragma once

#include "elements/rewriters/rewriterelement.hh"

namespace flowkeel {

/*
=c
ICMPPingRewriter(INPUTSPEC... [, keywords])

=s flowkeel
IPRewriter for pings

=d
On Click and FastClick, which have their own, this class is called FlowkeelICMPPingRewriter.

Each INPUTSPEC is as for IPRewriter, with an echo request's identifier as the source port; DPORT is ignored. Only
a request makes a mapping. A reply that matches none, and any other packet, is dropped unless its input is 'pass'.

Keywords:

  TIMEOUT                Default 5min.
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
  pings :: ICMPPingRewriter(pattern 198.18.2.254 0-65535 - - 0 1, drop);
*/
class ICMPPingRewriter : public RewriterElement {
 public:
  ICMPPingRewriter() : RewriterElement(Rewriter::Kind::kPing) {}

  const char* class_name() const override { return "ICMPPingRewriter"; }
  void add_handlers() override;

 private:
  void read_keywords(Args& args) override;
};

}  // namespace flowkeel
