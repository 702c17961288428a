// A collector's address, and the UDP socket that sends to it through the server's own network stack.
#pragma once

#include <flowkeel/ipfix/session.hh>

#include <netinet/in.h>

namespace flowkeel::ipfix {

class Collector {
 public:
  static constexpr uint16_t kDefaultPort = 4739;

  explicit Collector(std::span<const Template> templates);
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;
  ~Collector();

  // Takes "A.B.C.D", "A.B.C.D:PORT", "IPV6" or "[IPV6]:PORT". Returns why it could not; empty on success.
  std::string open(std::string_view text);
  // "ADDRESS:PORT", in one spelling.
  const std::string& name() const { return name_; }
  // Of the IP and UDP headers.
  size_t overhead() const { return to_.four.sin_family == AF_INET ? 28 : 48; }
  // Why the last message that failed did; null if none has.
  const char* last_error() const { return error_ == 0 ? nullptr : std::strerror(error_); }

  Session session;

 private:
  bool parse(std::string_view text);
  bool send(Bytes message);

  union {
    sockaddr_in6 six;
    sockaddr_in four;
  } to_{};
  std::string name_;
  int fd_ = -1;
  int error_ = 0;
};

}  // namespace flowkeel::ipfix
