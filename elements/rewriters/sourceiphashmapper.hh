#pragma once

#include "elements/rewriters/mapperelement.hh"

namespace flowkeel {

/*
=c
SourceIPHashMapper(NNODES SEED, PATTERN FOUTPUT ROUTPUT ID, ...)

=s flowkeel
gives all of a host's flows to the same pattern

=d
On Click and FastClick, which have their own, this class is called FlowkeelSourceIPHashMapper.

Like RoundRobinIPMapper, but a consistent hash of the source address chooses the pattern. If that has no free
port, the flow is refused.

ID is a number that no other pattern here has. A host's pattern follows from NNODES, SEED and the IDs alone, so
adding or removing one pattern moves no host between the others. NNODES is how many places each pattern has on
the hash ring; more of them spread hosts more evenly. The ring has at most 1048576.

=e
  servers :: SourceIPHashMapper(128 7, - - 198.18.1.10 - 0 1 10, - - 198.18.1.11 - 0 1 11);
  rw :: IPRewriter(servers, drop);
*/
class SourceIPHashMapper : public MapperElement {
 public:
  const char* class_name() const override { return "SourceIPHashMapper"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;

 private:
  static constexpr int kLargestRing = 1 << 20;
};

}  // namespace flowkeel
