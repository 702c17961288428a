// Hints for misspelt names.
#pragma once
#include <click/string.hh>
#include <click/vector.hh>

namespace flowkeel::driver {

/// "; did you mean 'NAME'?" for the nearest of `names`, or nothing if none is near.
String suggest(const String& wrong, const Vector<String>& names);
/// Failing that, for the name that shares the most text with it, as Queue does with SimpleQueue.
String suggest_class(const String& wrong, const Vector<String>& names);

}  // namespace flowkeel::driver
