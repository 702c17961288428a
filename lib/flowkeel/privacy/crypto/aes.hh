// AES-128, as a block cipher and in GCM. No object here may be used by two threads at once.
#pragma once

#include <flowkeel/privacy/crypto/keys.hh>

#include <memory>

struct evp_cipher_ctx_st;

namespace flowkeel::privacy {

__extension__ using Block = unsigned __int128;  // sixteen bytes, as they lie in memory

struct FreeCipher {
  void operator()(evp_cipher_ctx_st* context) const;
};
using Cipher = std::unique_ptr<evp_cipher_ctx_st, FreeCipher>;

class Aes {
 public:
  explicit Aes(const AesKey& key);

  Block operator()(Block block) const;
  // In place, each by itself.
  void encrypt(std::span<Block> blocks) const;
  void rekey(Block key);

 private:
  Cipher cipher_;
};

class Gcm {
 public:
  static constexpr size_t kTagSize = 16;
  using Nonce = std::array<uint8_t, 12>;
  enum class Engine : uint8_t { kOpenSsl, kIpsecMb };

  // libipsec-mb, if this build has it and the processor has AES instructions.
  static Engine fastest();

  explicit Gcm(const AesKey& key, Engine engine = fastest());
  ~Gcm();

  // Both work in place. If open() fails, `text` holds what nobody has vouched for.
  void seal(const Nonce& nonce, std::span<uint8_t> text, uint8_t* tag);
  [[nodiscard]] bool open(const Nonce& nonce, std::span<uint8_t> text, const uint8_t* tag);

 private:
  struct Schedule;

  Cipher cipher_;
  std::unique_ptr<Schedule> schedule_;
};

}  // namespace flowkeel::privacy
