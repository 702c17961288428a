#pragma once

namespace flowkeel {

// The release of the libflowkeel.so that this process loaded.
const char* version();

}  // namespace flowkeel
