#include "tools/dpi/tls.hh"

#include <openssl/err.h>

namespace flowkeel::dpi::tool {
namespace {

constexpr int kHandshakePatience = 30;

std::string openssl_cause() {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  const char* text = ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
  return text != nullptr ? text : "no cause is known";
}

void require_file(int result, const std::string& path) {
  if (result != 1) throw Error("cannot use " + path + ": " + openssl_cause());
}

}  // namespace

TlsSettings::TlsSettings(const SSL_METHOD* method) : context_(SSL_CTX_new(method), SSL_CTX_free) {
  if (!context_ || SSL_CTX_set_min_proto_version(context_.get(), TLS1_3_VERSION) != 1)
    throw Failure("OpenSSL has no TLS 1.3");
  SSL_CTX_set_num_tickets(context_.get(), 0);
}

TlsSettings TlsSettings::for_client(const std::string& authorities, const std::string& name) {
  if (name.empty()) throw Error("the server's name is empty");
  TlsSettings settings(TLS_client_method());
  SSL_CTX* context = settings.context_.get();
  require_file(authorities.empty() ? SSL_CTX_set_default_verify_paths(context)
                                   : SSL_CTX_load_verify_file(context, authorities.c_str()),
               authorities);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  settings.name_ = name;
  return settings;
}

TlsSettings TlsSettings::for_server(const std::string& certificates, const std::string& key) {
  TlsSettings settings(TLS_server_method());
  SSL_CTX* context = settings.context_.get();
  require_file(SSL_CTX_use_certificate_chain_file(context, certificates.c_str()), certificates);
  require_file(SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM), key);
  require_file(SSL_CTX_check_private_key(context), key);
  return settings;
}

Tls::Tls(const TlsSettings& settings, Link& link)
    : link_(link), session_(SSL_new(settings.context_.get()), SSL_free) {
  SSL* session = session_.get();
  if (session == nullptr) throw std::bad_alloc();
  SSL_set_bio(session, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  settings.name_ ? SSL_set_connect_state(session) : SSL_set_accept_state(session);
  if (settings.name_ && SSL_set1_host(session, settings.name_->c_str()) != 1) fail();
  for (int result = 0; (result = SSL_do_handshake(session)) != 1;) {
    if (SSL_get_error(session, result) != SSL_ERROR_WANT_READ) fail();
    flush();
    const std::string frame = link.expect(Frame::kTls, kHandshakePatience);
    BIO_write(SSL_get_rbio(session), frame.data(), frame.size());
  }
  flush();
}

void Tls::fail() const {
  const long verdict = SSL_get_verify_result(session_.get());
  const std::string cause = openssl_cause();
  throw Failure("TLS: " + (verdict == X509_V_OK ? cause : X509_verify_cert_error_string(verdict)));
}

void Tls::flush() {
  BIO* sealed = SSL_get_wbio(session_.get());
  if (const size_t size = BIO_ctrl_pending(sealed))
    BIO_read(sealed, link_.out.post(Frame::kTls, size).data(), size);
}

Block Tls::secret(std::string_view purpose) const {
  const std::string label = "EXPERIMENTAL flowkeel blindbox " + std::string(purpose);
  Block secret = 0;
  if (SSL_export_keying_material(session_.get(), reinterpret_cast<uint8_t*>(&secret), sizeof secret,
                                 label.data(), label.size(), nullptr, 0, 0) != 1) {
    fail();
  }
  return secret;
}

void Tls::write(Bytes plain) {
  if (!plain.empty() && SSL_write(session_.get(), plain.data(), plain.size()) <= 0) fail();
  flush();
}

std::string Tls::read(Bytes sealed) {
  BIO_write(SSL_get_rbio(session_.get()), sealed.data(), sealed.size());
  std::string plain;
  std::array<char, 16 << 10> block;
  int size = 0;
  while ((size = SSL_read(session_.get(), block.data(), block.size())) > 0) plain.append(block.data(), size);
  if (SSL_get_error(session_.get(), size) != SSL_ERROR_WANT_READ) fail();
  return plain;
}

}  // namespace flowkeel::dpi::tool
