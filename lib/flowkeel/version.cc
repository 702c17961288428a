#include <flowkeel/version.hh>

namespace flowkeel {

const char* version() { return FLOWKEEL_VERSION; }

}  // namespace flowkeel
