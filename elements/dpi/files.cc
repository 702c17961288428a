#include "elements/dpi/files.hh"

namespace flowkeel {
namespace {

constexpr size_t kLargestDocument = 256 << 20;

template <class Parse>
auto parse_file(const std::string& path, Parse parse) {
  std::string text;
  try {
    if (std::string fault = read_file(path.c_str(), kLargestDocument, text); !fault.empty())
      throw privacy::Error(fault);
    return parse(text);
  } catch (const privacy::Error& error) {
    throw privacy::Error(path + ": " + error.what());
  }
}

}  // namespace

bool Ipv6Arg::parse(const String& text, Ipv6& result, const ArgContext& args) {
  const std::optional<Ipv6> address = parse_ipv6({text.data(), static_cast<size_t>(text.length())});
  if (!address) args.error("expected an IPv6 address");
  result = address.value_or(result);
  return address.has_value();
}

dpi::Document read_rule_document(const std::string& path, std::string_view kind, const std::string& signer) {
  std::optional<dpi::Signer> generator;
  if (!signer.empty())
    generator = parse_file(signer, [](const std::string& pem) { return dpi::Signer(pem); });
  return parse_file(path, [&](const std::string& text) {
    return dpi::Document::parse(text, kind, generator ? &*generator : nullptr);
  });
}

}  // namespace flowkeel
