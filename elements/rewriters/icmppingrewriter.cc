#include "elements/rewriters/icmppingrewriter.hh"

#include "elements/rewriters/prefixed.hh"

namespace flowkeel {

void ICMPPingRewriter::read_keywords(Args& args) {
  args.read("TIMEOUT", TimeoutArg(), _core.timeouts.icmp)
      .read("GUARANTEE", GuaranteeArg(), _core.guarantees.other);
}

void ICMPPingRewriter::add_handlers() {
  RewriterElement::add_handlers();
  add_table_handler("table", ip::kIcmp);
}

EXPORT_ELEMENT(ICMPPingRewriter)
EXPORT_ELEMENT(Prefixed<ICMPPingRewriter>)

}  // namespace flowkeel
