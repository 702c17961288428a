// Random numbers that cannot be foretold from earlier ones, as public ports need (RFC 6056, 3.1).
#pragma once

#include <array>
#include <cstdint>
#include <memory>

struct evp_cipher_ctx_st;

namespace flowkeel::nat {

// AES-128 in counter mode.
class Keystream {
 public:
  using Secret = std::array<uint64_t, 2>;

  // Throws if OpenSSL has no such cipher.
  explicit Keystream(const Secret& secret);

  uint64_t next() {
    if (left_ == 0) refill();
    return words_[--left_];
  }

 private:
  void refill();

  std::unique_ptr<evp_cipher_ctx_st, void (*)(evp_cipher_ctx_st*)> cipher_;
  std::array<uint64_t, 64> words_{};
  size_t left_ = 0;
};

}  // namespace flowkeel::nat
