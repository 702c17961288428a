#include "driver/runtime/selector.hh"

#include <sys/eventfd.h>

#include <system_error>

namespace flowkeel::driver {

Selector::Selector() : _wakeup(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)), _polled{{_wakeup.get(), POLLIN, 0}} {
  if (!_wakeup) throw std::system_error(errno, std::generic_category(), "eventfd");
}

int Selector::add(int fd, int mask, Element* element) {
  const std::lock_guard lock(_mutex);
  Watch* own = nullptr;
  for (Watch& watch : _watches) {
    if (watch.fd != fd) continue;
    if (watch.element == element)
      own = &watch;
    else if (watch.mask & mask)
      return -1;
  }
  if (!own) own = &_watches.emplace_back(Watch{fd, 0, element});
  if (mask & ~own->mask) _changed = true;
  own->mask |= mask;
  return 0;
}

int Selector::remove(int fd, int mask, const Element* element) {
  const std::lock_guard lock(_mutex);
  for (auto watch = _watches.begin(); watch != _watches.end(); ++watch) {
    if (watch->fd != fd || watch->element != element || !(watch->mask & mask)) continue;
    watch->mask &= ~mask;
    if (!watch->mask) _watches.erase(watch);
    _changed = true;
    return 0;
  }
  return -1;
}

Vector<Selector::Watch> Selector::extract(const Router* router) {
  const std::lock_guard lock(_mutex);
  Vector<Watch> extracted;
  for (const Watch& watch : std::exchange(_watches, {}))
    (watch.element->router() == router ? extracted : _watches).push_back(watch);
  _changed = true;
  return extracted;
}

bool Selector::wait(const timespec* timeout) {
  if (_changed) {
    const std::lock_guard lock(_mutex);
    _changed = false;
    _polled_watches = _watches;
    _polled.clear();
    for (const Watch& watch : _watches) {
      const int events = (watch.mask & Element::SELECT_READ ? POLLIN : 0) |
                         (watch.mask & Element::SELECT_WRITE ? POLLOUT : 0);
      _polled.push_back({watch.fd, static_cast<short>(events), 0});
    }
    _polled.push_back({_wakeup.get(), POLLIN, 0});
  }
  return ppoll(_polled.data(), _polled.size(), timeout, nullptr) > 0;
}

int Selector::current_mask(const Watch& watch) {
  if (!_changed) return watch.mask;
  const std::lock_guard lock(_mutex);
  for (const Watch& current : _watches)
    if (current.fd == watch.fd && current.element == watch.element) return current.mask;
  return 0;
}

void Selector::dispatch() {
  if (eventfd_t count = 0; _polled.back().revents) eventfd_read(_wakeup.get(), &count);
  for (int i = 0; i < _polled_watches.size(); ++i) {
    const int events = _polled[i].revents;
    if (!events) continue;
    const Watch& watch = _polled_watches[i];
    const int ready =
        (events & ~POLLOUT ? Element::SELECT_READ : 0) | (events & ~POLLIN ? Element::SELECT_WRITE : 0);
    // An earlier call in this loop may have dropped the watch.
    if (const int mask = ready & current_mask(watch)) watch.element->selected(watch.fd, mask);
  }
}

void Selector::interrupt() const { eventfd_write(_wakeup.get(), 1); }

}  // namespace flowkeel::driver
