#pragma once

#include "elements/rewriters/helperelement.hh"

namespace flowkeel {

/*
=c
ICMPRewriter(MAPS [, keywords])

=s flowkeel
translates ICMP errors by rewriters' mappings

=d
On Click and FastClick, which have their own, this class is called FlowkeelICMPRewriter.

MAPS is a list of rewriters, with spaces between. An ICMP error that quotes a packet as one of them emitted it is
made to quote the packet as it was before, and goes to that packet's sender by output 0. If the mapping hides the
address of the packet's receiver, the error's source address is hidden in the same way (RFC 5508, REQ-5).

The errors are destination unreachable, source quench, redirect, time exceeded and parameter problem. They keep no
mapping alive. Any other packet, and an error with a wrong checksum, leaves unchanged by output 1, or is dropped
if there is none.

Keywords:

  DST_ANNO  Whether to set the destination annotation of what it translates. Default true.

=h drops r
A line for each reason, with its count.

=e
  errors :: ICMPRewriter(rw pings);
*/
class ICMPRewriter : public HelperElement {
 public:
  const char* class_name() const override { return "ICMPRewriter"; }
  const char* port_count() const override { return "1/1-2"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;

 private:
  Drop help(Work& work) override;

  std::vector<Rewriter*> _maps;
  bool _annotates = true;
};

}  // namespace flowkeel
