// The handlers that the driver adds by itself.
#pragma once
#include <click/element.hh>

namespace flowkeel::driver {

/// name, class, config, ports and handlers.
void add_element_handlers(Element* element);
/// version, list, classes, config, flatconfig, packages, requirements, handlers and stop.
void add_global_handlers(Element* root);

}  // namespace flowkeel::driver
