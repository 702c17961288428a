#pragma once

#include "elements/rewriters/rewriterelement.hh"

namespace flowkeel {

/*
=c
IPRewriter(INPUTSPEC... [, keywords])

=s flowkeel
Click's TCP and UDP rewriter, with its mappings in declared state

=d
On Click and FastClick, which have their own, this class is called FlowkeelIPRewriter.

A packet that matches a mapping, on any input, is rewritten and leaves by the mapping's output. Otherwise its
input's INPUTSPEC applies:

  drop, discard                     Drop it.
  pass OUTPUT                       Emit it unchanged. Also spelt 'passthrough' or 'nochange'.
  keep FOUTPUT ROUTPUT              Map the flow to itself; replies leave by ROUTPUT.
  pattern SADDR SPORT DADDR DPORT FOUTPUT ROUTPUT
                                    Map it to these values; '-' leaves one as it is. SPORT may be a range
                                    'L-H', in which the packet's own port is preferred; 'L-H#' takes ports in
                                    order and 'L-H?' at random. Both ports may be left out.
  pattern NAME FOUTPUT ROUTPUT      The same, with a pattern from IPRewriterPatterns.
  ELEMENT                           Let a RoundRobinIPMapper or SourceIPHashMapper choose the pattern.

Fragments and other protocols match no mapping and make none.

The table is allocated at start. With no MAPPING_CAPACITY it holds 262144 flows and refuses more. With one, a new
flow evicts an old one whose guarantee has run out: of 64 that are sampled, the one that would time out first.

Keywords:

  TCP_TIMEOUT            Once data has gone both ways. Default 24h.
  TCP_NODATA_TIMEOUT     Before that. Default 5min.
  TCP_DONE_TIMEOUT       After both FINs or a reset. Default 4min.
  TCP_GUARANTEE          For so long after a packet, a flow neither times out nor is evicted. Default 5s.
  UDP_TIMEOUT            Default 5min.
  UDP_STREAMING_TIMEOUT  After three packets, not all in one direction. Default UDP_TIMEOUT.
  UDP_GUARANTEE          Default 5s.
  MAPPING_CAPACITY       A number of flows, or the name of a rewriter whose capacity this one shares.
  REAP_INTERVAL          Has no effect: a mapping ends the moment that it times out.
  DST_ANNO               Whether to set the destination annotation. Default true.

=h tcp_table r
Two lines for each TCP mapping: a flow, what it becomes, the outputs with its own starred, the input that made
it, and the seconds left.

=h udp_table r
The same for UDP.

=h tcp_lookup r
Takes 'SADDR SPORT DADDR DPORT', and gives what that flow becomes, or nothing.

=h table_size r
Flows in the table.

=h size r
Flows in all the rewriters that share its capacity.

=h capacity rw
The most flows that they may hold. A write cannot raise it above what was allocated. It evicts up to 1024 flows at
once, and each new flow then evicts two until the rest fit.

=h mapping_failures r
Flows refused for want of a port or of room.

=h drops r
A line for each reason, with its count.

=e
  rw :: IPRewriter(pattern 198.18.2.254 1024-65535 - - 0 1, drop);
*/
class IPRewriter : public RewriterElement {
 public:
  IPRewriter() : RewriterElement(Rewriter::Kind::kIp) {}

  const char* class_name() const override { return "IPRewriter"; }
  void add_handlers() override;

 private:
  void read_keywords(Args& args) override;
};

}  // namespace flowkeel
