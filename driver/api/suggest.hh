// Hints for misspelt names.
#pragma once
#include <click/string.hh>
#include <click/vector.hh>

namespace flowkeel::driver {

/// "; did you mean 'NAME'?" for the nearest of `names`, or nothing if none is near.
String suggest(const String& wrong, const Vector<String>& names);

}  // namespace flowkeel::driver
