#include "elements/rewriters/roundrobinipmapper.hh"

#include "elements/rewriters/prefixed.hh"

namespace flowkeel {

int RoundRobinIPMapper::configure(Vector<String>& conf, ErrorHandler* errh) {
  if (conf.empty()) return errh->error("needs at least one pattern");
  open_state();
  _state.declare("next_route", _mapper.next_route);
  for (const String& argument : conf) {
    if (add_route(words_of(argument), errh) < 0) return -1;
  }
  return 0;
}

EXPORT_ELEMENT(RoundRobinIPMapper)
EXPORT_ELEMENT(Prefixed<RoundRobinIPMapper>)

}  // namespace flowkeel
