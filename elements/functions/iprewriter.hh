#pragma once

#include "elements/functions/functionelement.hh"

#include <flowkeel/functions/translator.hh>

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
                                    order and 'L-H?' at random.

Unlike Click's, the table has a fixed capacity, and evicts nothing when it is full.

Keywords:

  TCP_TIMEOUT         Once data has gone both ways. Default 24h.
  TCP_NODATA_TIMEOUT  Before that. Default 5min.
  TCP_DONE_TIMEOUT    After both FINs or a reset. Default 4min.
  UDP_TIMEOUT         Default 5min.
  MAPPING_CAPACITY    Flows. Default 262144.
  DST_ANNO            Whether to set the destination annotation. Default true.

=h table_size r
Flows in the table.

=h size r
The same.

=h mapping_failures r
Flows refused for want of a port or of room.

=h drops r
A line for each reason, with its count.

=e
  rw :: IPRewriter(pattern 198.18.2.254 1024-65535 - - 0 1, drop);
*/
class IPRewriter : public FunctionOf<Translator> {
 public:
#if FLOWKEEL_DRIVER
  const char* class_name() const override { return "IPRewriter"; }
#else
  const char* class_name() const override { return "FlowkeelIPRewriter"; }
#endif
  const char* port_count() const override { return "1-/1-256"; }
  const char* flow_code() const override { return COMPLETE_FLOW; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void add_handlers() override;

 private:
  bool allocate(size_t part, uint32_t capacity) override { return _cores[part]->mappings.allocate(capacity); }
  void process(size_t part, int port, std::span<Work> batch) override { _cores[part]->process(port, batch); }
  std::string size() const {
    return total([](const auto& core) { return core.mappings.size(); });
  }
  std::string failures() const {
    return std::to_string(all_drops()[Drop::kNoPort] + all_drops()[Drop::kTableFull]);
  }
  // Returns what is wrong with `spec`; empty if nothing is.
  std::string parse_input(const String& spec, Pattern& pattern) const;
};

}  // namespace flowkeel
