#pragma once

#include "elements/rewriters/rewriterelement.hh"

namespace flowkeel {

/*
=c
TCPRewriter(INPUTSPEC... [, keywords])

=s flowkeel
IPRewriter for TCP alone

=d
On Click and FastClick, which have their own, this class is called FlowkeelTCPRewriter.

Each INPUTSPEC is as for IPRewriter. Where FTPPortMapper has changed the length of a connection's data, this
element, like IPRewriter, shifts its sequence numbers, acknowledgments and SACK blocks to match.

Keywords:

  TCP_TIMEOUT            Once data has gone both ways. Default 24h.
  TCP_NODATA_TIMEOUT     Before that. Default 5min.
  TCP_DONE_TIMEOUT       After both FINs or a reset. Default 4min.
  TCP_GUARANTEE          For so long after a packet, a flow neither times out nor is evicted. Default 5s.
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

=h lookup r
Takes 'SADDR SPORT DADDR DPORT', and gives what that flow becomes, or nothing.

=e
  control :: TCPRewriter(pattern 198.18.2.254 1024-65535 - - 0 1, drop);
*/
class TCPRewriter : public RewriterElement {
 public:
  TCPRewriter() : RewriterElement(Rewriter::Kind::kTcp) {}

  const char* class_name() const override { return "TCPRewriter"; }
  void add_handlers() override;

 private:
  void read_keywords(Args& args) override;
};

}  // namespace flowkeel
