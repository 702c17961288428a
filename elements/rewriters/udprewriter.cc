#include "elements/rewriters/udprewriter.hh"

#include "elements/rewriters/prefixed.hh"

namespace flowkeel {

void UDPRewriter::read_keywords(Args& args) {
  args.read("TIMEOUT", TimeoutArg(), _core.timeouts.udp)
      .read("STREAMING_TIMEOUT", TimeoutArg(), _streaming_timeout)
      .read("GUARANTEE", GuaranteeArg(), _core.guarantees.other);
}

void UDPRewriter::add_handlers() {
  RewriterElement::add_handlers();
  add_table_handler("table", ip::kUdp);
}

EXPORT_ELEMENT(UDPRewriter)
EXPORT_ELEMENT(Prefixed<UDPRewriter>)

}  // namespace flowkeel
