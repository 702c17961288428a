// Finds the server's name in the start of a TLS connection (RFC 8446, 4.1.2; RFC 6066, 3).
#pragma once

#include <flowkeel/dpi/tokens/format.hh>

namespace flowkeel::dpi {

// Nothing while more bytes are needed. An empty name if there is none, or if this is no ClientHello.
std::optional<std::string> server_name_in(Bytes start);

}  // namespace flowkeel::dpi
