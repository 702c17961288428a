#include "elements/rewriters/icmprewriter.hh"

#include "elements/rewriters/prefixed.hh"

namespace flowkeel {

int ICMPRewriter::configure(Vector<String>& conf, ErrorHandler* errh) {
  String maps;
  if (Args(conf, this, errh).read_mp("MAPS", AnyArg(), maps).read("DST_ANNO", _annotates).complete() < 0)
    return -1;
  for (const String& name : words_of(maps)) {
    RewriterElement* rewriter = use_rewriter("MAPS", name, errh);
    if (rewriter == nullptr) return -1;
    _maps.push_back(&rewriter->core());
  }
  if (_maps.empty()) return errh->error("MAPS: name at least one rewriter");
  open_state(false);
  _rewrites = true;
  return 0;
}

Drop ICMPRewriter::help(Work& work) {
  Drop drop = rewrite_error(_maps, {work.ip, work.size});
  if (drop == Drop::kNone) {
    if (_annotates) packet_of(work)->set_dst_ip_anno(IPAddress(load<uint32_t>(work.ip + ip::kDestination)));
    return drop;
  }
  work.output = 1;
  return noutputs() == 2 ? Drop::kNone : drop;
}

EXPORT_ELEMENT(ICMPRewriter)
EXPORT_ELEMENT(Prefixed<ICMPRewriter>)

}  // namespace flowkeel
