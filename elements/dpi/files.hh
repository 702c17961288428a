// The arguments that KeywordMatch and KeywordDetect share.
#pragma once

#include "elements/common/arguments.hh"

#include <flowkeel/dpi/tokens/document.hh>
#include <flowkeel/net/address6.hh>

namespace flowkeel {

struct Ipv6Arg {
  static bool parse(const String& text, Ipv6& result, const ArgContext& args);
};

// The two ends of a channel, unless they are given.
inline const Ipv6 kGatewayAddress = *parse_ipv6("fc00::1"), kDetectorAddress = *parse_ipv6("fc00::2");

// Throws privacy::Error, with the file's name. `signer` may be empty.
dpi::Document read_rule_document(const std::string& path, std::string_view kind,
                                 const std::string& signer = {});

}  // namespace flowkeel
