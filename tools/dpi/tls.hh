// TLS 1.3 between two endpoints, in frames that a middlebox passes on.
#pragma once

#include "tools/dpi/link.hh"

#include <openssl/ssl.h>

namespace flowkeel::dpi::tool {

class TlsSettings {
 public:
  // These throw Error. With no `authorities`, the system's count.
  static TlsSettings for_client(const std::string& authorities, const std::string& name);
  static TlsSettings for_server(const std::string& certificates, const std::string& key);

 private:
  friend class Tls;

  explicit TlsSettings(const SSL_METHOD* method);

  std::shared_ptr<SSL_CTX> context_;
  std::optional<std::string> name_;  // a client's server
};

class Tls {
 public:
  // Returns after the handshake. All of these throw Failure.
  Tls(const TlsSettings& settings, Link& link);

  // By the exporter of RFC 8446, 7.5.
  Block secret(std::string_view purpose) const;
  void write(Bytes plain);
  // Takes a frame's body.
  std::string read(Bytes sealed);

 private:
  void flush();
  [[noreturn]] void fail() const;

  Link& link_;
  std::unique_ptr<SSL, decltype(&SSL_free)> session_;
};

}  // namespace flowkeel::dpi::tool
