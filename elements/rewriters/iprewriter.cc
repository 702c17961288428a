#include "elements/rewriters/iprewriter.hh"

#include "elements/rewriters/prefixed.hh"

namespace flowkeel {

void IPRewriter::read_keywords(Args& args) {
  read_tcp_timeouts(args);
  args.read("UDP_TIMEOUT", TimeoutArg(), _core.timeouts.udp)
      .read("UDP_STREAMING_TIMEOUT", TimeoutArg(), _streaming_timeout)
      .read("UDP_GUARANTEE", GuaranteeArg(), _core.guarantees.other);
}

void IPRewriter::add_handlers() {
  RewriterElement::add_handlers();
  add_table_handler("tcp_table", ip::kTcp);
  add_table_handler("udp_table", ip::kUdp);
  add_lookup_handler("tcp_lookup");
}

EXPORT_ELEMENT(IPRewriter)
EXPORT_ELEMENT(Prefixed<IPRewriter>)

}  // namespace flowkeel
