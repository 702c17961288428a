#include <click/notifier.hh>
#include <click/router.hh>

#include <set>

#include "driver/runtime/port_codes.hh"

bool NotifierSignal::active() const {
  if (_always) return true;
  for (const Notifier* notifier : _notifiers)
    if (notifier->active()) return true;
  return false;
}

NotifierSignal Notifier::upstream_empty_signal(Element* element, int port, Task* listener) {
  return search(element, false, port, listener);
}

NotifierSignal Notifier::downstream_full_signal(Element* element, int port, Task* listener) {
  return search(element, true, port, listener);
}

NotifierSignal Notifier::search(Element* element, bool downstream, int port, Task* listener) {
  NotifierSignal signal;
  signal._always = false;
  std::set<std::pair<const Element*, int>> seen;
  for (Vector<Router::Endpoint> pending{{element, port}}; !pending.empty();) {
    const Router::Endpoint from = pending.back();
    pending.pop_back();
    for (const auto [next, entry] : element->router()->peers(from.element, downstream, from.port)) {
      if (!seen.emplace(next, entry).second) continue;
      if (void* found = next->port_cast(!downstream, entry, downstream ? FULL_NOTIFIER : EMPTY_NOTIFIER)) {
        auto* notifier = static_cast<Notifier*>(found);
        signal._notifiers.push_back(notifier);
        if (listener) notifier->_listeners.push_back(listener);
        continue;
      }
      const int before = pending.size();
      for (int exit = 0; exit < next->nports(downstream); ++exit)
        if (next->port(downstream, exit).active() &&
            flowkeel::driver::packets_flow(*next, downstream ? entry : exit, downstream ? exit : entry))
          pending.push_back({next, exit});
      signal._always |= pending.size() == before;
    }
  }
  signal._always |= signal._notifiers.empty();
  return signal;
}
