// Click's tools can pack a graph into an ar(1) archive, as the member `config`, with the libraries that it needs.
#pragma once
#include <map>

#include "driver/language/graph.hh"

namespace flowkeel::driver {

bool is_archive(const Source& source);
/// The members by name. One of them is `config`. Throws GraphError.
std::map<String, String> unpack_archive(const Source& source);

}  // namespace flowkeel::driver
