#include "elements/rewriters/tcprewriter.hh"

#include "elements/rewriters/prefixed.hh"

namespace flowkeel {

void TCPRewriter::read_keywords(Args& args) { read_tcp_timeouts(args); }

void TCPRewriter::add_handlers() {
  RewriterElement::add_handlers();
  add_table_handler("table", ip::kTcp);
  add_lookup_handler("lookup");
}

EXPORT_ELEMENT(TCPRewriter)
EXPORT_ELEMENT(Prefixed<TCPRewriter>)

}  // namespace flowkeel
