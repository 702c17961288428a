#include "elements/privacy/prefixmatchdecrypt.hh"

namespace flowkeel {

int PrefixMatchDecrypt::configure(Vector<String>& conf, ErrorHandler* errh) {
  return Args(conf, this, errh).read_mp("ENCRYPT", ElementCastArg("PrefixMatchEncrypt"), _encrypt).complete();
}

EXPORT_ELEMENT(PrefixMatchDecrypt)

}  // namespace flowkeel
