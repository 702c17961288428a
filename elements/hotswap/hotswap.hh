#pragma once

#include <click/config.h>

#include <click/element.hh>

namespace flowkeel {

/*
=c
HotSwap([I<keywords> DIRECTORY])

=s flowkeel
keeps declared state when its graph replaces another

=d
When its graph is hot-swapped in, moves all the old graph's declared state to the elements and fields of the same
names, and warns of whatever cannot be kept. It refuses the swap if either graph has a ChainNode or a RollbackNode.

The bundled driver and click-install add one by themselves. Write it into a graph that you give to the `hotconfig'
handler of Click or FastClick.

=item DIRECTORY
Becomes the router's working directory before other elements are configured. A graph that fails changes it back.

=h losses r
What was not kept, a line each.
*/
class HotSwap : public Element {
 public:
  const char* class_name() const override { return "HotSwap"; }
  int configure_phase() const override { return CONFIGURE_PHASE_FIRST - 1; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void add_handlers() override;
  Element* hotswap_element() const override;
  void take_state(Element* old, ErrorHandler* errh) override;
  void cleanup(CleanupStage stage) override;

 private:
  int refuse_chains(ErrorHandler* errh) const;
  int enter(const String& directory, ErrorHandler* errh);

  int _former_directory = -1;
  String _losses;
};

}  // namespace flowkeel
