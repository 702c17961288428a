// An element inside a compound is named `compound/inner`.
#pragma once
#include <click/string.hh>

namespace flowkeel::driver {

/// "a/b/" for "a/b/c" or "a/b/c/"; empty at the top.
inline String compound_prefix(const String& name) {
  return name.substring(0, name.substring(0, -1).find_right('/') + 1);
}

}  // namespace flowkeel::driver
