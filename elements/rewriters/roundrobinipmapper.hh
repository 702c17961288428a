#pragma once

#include "elements/rewriters/mapperelement.hh"

namespace flowkeel {

/*
=c
RoundRobinIPMapper(PATTERN FOUTPUT ROUTPUT, ...)

=s flowkeel
gives a rewriter's new flows to its patterns in turn

=d
On Click and FastClick, which have their own, this class is called FlowkeelRoundRobinIPMapper.

Give its name as a rewriter's INPUTSPEC. Each PATTERN is 'SADDR SPORT DADDR DPORT' or a name from
IPRewriterPatterns, and the outputs are the rewriter's. A pattern with no free port is passed over. Whose turn it
is, is declared state.

=e
  servers :: RoundRobinIPMapper(- - 198.18.1.10 80 0 1, - - 198.18.1.11 80 0 1);
  rw :: IPRewriter(servers, drop);
*/
class RoundRobinIPMapper : public MapperElement {
 public:
  const char* class_name() const override { return "RoundRobinIPMapper"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
};

}  // namespace flowkeel
