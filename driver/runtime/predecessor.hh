// For an element that holds a device, a socket or a file. In a hot-swap it takes that from whichever element of the
// running graph has it, under any name, since an edit renumbers anonymous elements.
#pragma once
#include <click/router.hh>

namespace flowkeel::driver {

/// Call find() from initialize(), and return get() from hotswap_element(). The old element must be left as it is
/// until take_state(), because the new graph may yet fail.
template <typename Self>
class Predecessor {
 public:
  /// Chooses an element of the same class that `fits` and has no successor yet: if possible, that of the same name.
  template <typename Fits>
  Self* find(const Self* self, Fits fits) {
    const Router* running = self->router()->hotswap_router();
    if (!running) return nullptr;
    const auto choose = [&](Element* element) {
      auto* candidate = dynamic_cast<Self*>(element);
      if (!candidate || !fits(*candidate)) return false;
      void*& taken = self->router()->force_attachment("flowkeel.successor of " + element->name());
      if (taken) return false;
      taken = _chosen = candidate;
      return true;
    };
    if (choose(running->find(self->name()))) return _chosen;
    for (Element* element : running->elements())
      if (choose(element)) return _chosen;
    return nullptr;
  }

  /// Valid up to the end of take_state().
  Self* get() const { return _chosen; }

 private:
  Self* _chosen = nullptr;
};

}  // namespace flowkeel::driver
