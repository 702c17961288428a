#include <flowkeel/ipfix/collector.hh>

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

namespace flowkeel::ipfix {

Collector::Collector(std::span<const Template> templates)
    : session(templates, [this](Bytes message) { return send(message); }) {}

Collector::~Collector() {
  if (fd_ >= 0) close(fd_);
}

bool Collector::parse(std::string_view text) {
  std::optional<uint64_t> number = kDefaultPort;
  if (size_t colon = text.rfind(':'); colon != std::string_view::npos && !parse_ipv6(text)) {
    number = parse_number(text.substr(colon + 1), UINT16_MAX);
    text = text.substr(0, colon);
    if (text.starts_with('[') && text.ends_with(']')) {
      text = text.substr(1, text.size() - 2);
      if (!parse_ipv6(text)) return false;
    } else if (!parse_ipv4(text)) {
      return false;
    }
  }
  if (number.value_or(0) == 0) return false;
  Be16 port = Be16::of(*number);
  if (std::optional<Ipv4> four = parse_ipv4(text)) {
    to_.four = {AF_INET, port.raw, {four->raw}, {}};
    name_ = to_string(*four, port);
    return four->raw != 0;
  }
  std::optional<Ipv6> six = parse_ipv6(text);
  if (!six) return false;
  to_.six = {AF_INET6, port.raw, 0, std::bit_cast<in6_addr>(*six), 0};
  name_ = to_string(*six, port);
  return six->value() != 0;
}

std::string Collector::open(std::string_view text) {
  if (!parse(text)) return "expected ADDRESS, ADDRESS:PORT or [IPV6]:PORT";
  fd_ = socket(to_.four.sin_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd_ < 0) return std::strerror(errno);
  int buffer = 1 << 20;  // the kernel gives as much of it as it allows
  setsockopt(fd_, SOL_SOCKET, SO_SNDBUF, &buffer, sizeof buffer);
  return {};
}

// The socket is not connected, so a route may come later, and a collector's ICMP error costs no message.
bool Collector::send(Bytes message) {
  if (sendto(fd_, message.data(), message.size(), 0, reinterpret_cast<sockaddr*>(&to_), sizeof to_) >= 0)
    return true;
  error_ = errno;
  return false;
}

}  // namespace flowkeel::ipfix
