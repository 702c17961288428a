#include <flowkeel/net/address.hh>

#include <arpa/inet.h>

#include <charconv>

namespace flowkeel {

std::optional<uint64_t> parse_number(std::string_view text, uint64_t most, int base) {
  uint64_t value = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size() || value > most) return std::nullopt;
  return value;
}

std::optional<Ipv4> parse_ipv4(std::string_view text) {
  Ipv4 address;
  if (text.find('\0') != text.npos) return std::nullopt;
  if (inet_pton(AF_INET, std::string(text).c_str(), &address.raw) != 1) return std::nullopt;
  return address;
}

std::optional<Prefix> parse_prefix(std::string_view text) {
  size_t slash = text.find('/');
  auto address = parse_ipv4(text.substr(0, slash));
  auto length = slash == text.npos ? 32 : parse_number(text.substr(slash + 1), 32);
  if (!address || !length) return std::nullopt;
  return Prefix{*address, static_cast<uint8_t>(*length)};
}

std::optional<PortRange> parse_ports(std::string_view text) {
  size_t dash = text.find('-');
  auto low = parse_number(text.substr(0, dash), 65535);
  auto high = dash == text.npos ? low : parse_number(text.substr(dash + 1), 65535);
  if (!low || !high || *low > *high) return std::nullopt;
  return PortRange{static_cast<uint16_t>(*low), static_cast<uint16_t>(*high)};
}

std::optional<Mac> parse_mac(std::string_view text) {
  Mac mac{};
  if (text.size() != 17) return std::nullopt;
  for (size_t i = 0; i < mac.size(); i++) {
    auto byte = parse_number(text.substr(3 * i, 2), 255, 16);
    if (!byte || (i > 0 && text[3 * i - 1] != ':' && text[3 * i - 1] != '-')) return std::nullopt;
    mac[i] = *byte;
  }
  return mac;
}

std::string to_string(Ipv4 address) {
  char text[INET_ADDRSTRLEN];
  return inet_ntop(AF_INET, &address.raw, text, sizeof text);
}

}  // namespace flowkeel
