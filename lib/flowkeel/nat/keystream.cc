#include <flowkeel/nat/keystream.hh>

#include <openssl/evp.h>

#include <stdexcept>

namespace flowkeel::nat {

Keystream::Keystream(const Secret& secret) : cipher_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free) {
  const uint8_t counter[16] = {};
  const auto* key = reinterpret_cast<const uint8_t*>(secret.data());
  if (!cipher_ || EVP_EncryptInit_ex(cipher_.get(), EVP_aes_128_ctr(), nullptr, key, counter) != 1) {
    throw std::runtime_error("OpenSSL cannot set up AES-128-CTR");
  }
}

void Keystream::refill() {
  auto* bytes = reinterpret_cast<uint8_t*>(words_.data());
  int written = 0;
  EVP_EncryptUpdate(cipher_.get(), bytes, &written, bytes, sizeof words_);
  left_ = words_.size();
}

}  // namespace flowkeel::nat
