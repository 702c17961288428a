// The functions of Script's $(...): read handlers that take their operands as a parameter.
#pragma once
#include <click/element.hh>

namespace flowkeel::driver {

void add_script_functions(Element* script);

}  // namespace flowkeel::driver
