#include <flowkeel/net/address6.hh>

#include <arpa/inet.h>

namespace flowkeel {

std::optional<Ipv6> parse_ipv6(std::string_view text) {
  Ipv6 address;
  if (text.find('\0') != text.npos) return std::nullopt;
  if (inet_pton(AF_INET6, std::string(text).c_str(), address.raw.data()) != 1) return std::nullopt;
  return address;
}

std::optional<Prefix6> parse_prefix6(std::string_view text) {
  size_t slash = text.find('/');
  auto address = parse_ipv6(text.substr(0, slash));
  auto length = slash == text.npos ? 128 : parse_number(text.substr(slash + 1), 128);
  if (!address || !length) return std::nullopt;
  return Prefix6{*address, static_cast<uint8_t>(*length)};
}

std::string to_string(const Ipv6& address) {
  char text[INET6_ADDRSTRLEN];
  return inet_ntop(AF_INET6, address.raw.data(), text, sizeof text);
}

}  // namespace flowkeel
