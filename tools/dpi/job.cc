#include "tools/dpi/job.hh"

#include <openssl/evp.h>

#include <fstream>
#include <sstream>

namespace flowkeel::dpi::tool {
namespace {

template <class Parse>
auto parsed(const std::string& path, Parse parse) {
  const std::string text = contents_of(path);
  try {
    return parse(text);
  } catch (const Error& error) {
    throw Error(path + ": " + error.what());
  }
}

}  // namespace

std::string contents_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Error("cannot read " + path + ": " + strerror(errno));
  std::ostringstream text;
  text << file.rdbuf();
  return std::move(text).str();
}

Signer signer_in(const std::string& path) {
  return parsed(path, [](const std::string& pem) { return Signer(pem); });
}

Document document_in(const std::string& path, std::string_view kind, const Signer* signer) {
  return parsed(path, [&](const std::string& text) { return Document::parse(text, kind, signer); });
}

Digest::Digest() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit(context_.get(), EVP_sha256()) != 1) throw Failure("OpenSSL has no SHA-256");
}

void Digest::add(Bytes bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

std::string Digest::finish() {
  std::array<uint8_t, 32> digest{};
  EVP_DigestFinal(context_.get(), digest.data(), nullptr);
  return std::string(text_of(digest));
}

void say(const std::string& line) { std::fputs((line + "\n").c_str(), stderr); }

}  // namespace flowkeel::dpi::tool
