// IP and TCP options as an IP summary dump spells them, such as `rr{198.18.0.1}+2` or `mss1460;sackok`.
#pragma once
#include <optional>

#include "driver/summary/fields.hh"

namespace flowkeel::driver::summary {

constexpr int most_option_bytes = 40;

/// "." for no options, and "?" if one is malformed.
String ip_options_text(std::string_view bytes);
String tcp_options_text(std::string_view bytes);
/// The options that a field of that style shows.
String select_tcp_options(std::string_view bytes, Style style);

/// Without padding. Empty if the text is malformed or the options do not fit a header.
std::optional<String> parse_ip_options(std::string_view text);
std::optional<String> parse_tcp_options(std::string_view text);

}  // namespace flowkeel::driver::summary
