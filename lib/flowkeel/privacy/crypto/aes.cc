#include <flowkeel/privacy/crypto/aes.hh>

#include <openssl/evp.h>
#if FLOWKEEL_IPSEC_MB
#include <intel-ipsec-mb.h>
#endif

namespace flowkeel::privacy {
namespace {

void require_aes(bool worked) {
  if (!worked) throw Error("OpenSSL's AES failed");
}

Cipher make_cipher(const EVP_CIPHER* kind, const AesKey& key) {
  Cipher cipher(EVP_CIPHER_CTX_new());
  require_aes(cipher && EVP_EncryptInit_ex(cipher.get(), kind, nullptr, key.bytes.data(), nullptr) == 1);
  return cipher;
}

void run_gcm(EVP_CIPHER_CTX* cipher, bool seals, const Gcm::Nonce& nonce, std::span<uint8_t> text) {
  int size = 0;
  require_aes(EVP_CipherInit_ex(cipher, nullptr, nullptr, nullptr, nonce.data(), seals ? 1 : 0) == 1 &&
              (text.empty() || EVP_CipherUpdate(cipher, text.data(), &size, text.data(), text.size()) == 1));
}

#if FLOWKEEL_IPSEC_MB
// Only its table of functions is used, so threads share it.
IMB_MGR* multi_buffer() {
  static IMB_MGR* const manager = []() -> IMB_MGR* {
    if (!__builtin_cpu_supports("aes") || !__builtin_cpu_supports("pclmul")) return nullptr;
    IMB_MGR* made = alloc_mb_mgr(0);
    if (made != nullptr) init_mb_mgr_auto(made, nullptr);
    return made != nullptr && imb_get_errno(made) == 0 ? made : nullptr;
  }();
  return manager;
}
#endif

}  // namespace

void FreeCipher::operator()(EVP_CIPHER_CTX* context) const { EVP_CIPHER_CTX_free(context); }

Aes::Aes(const AesKey& key) : cipher_(make_cipher(EVP_aes_128_ecb(), key)) {}

Block Aes::operator()(Block block) const {
  encrypt({&block, 1});
  return block;
}

void Aes::encrypt(std::span<Block> blocks) const {
  auto* bytes = reinterpret_cast<uint8_t*>(blocks.data());
  require_aes(blocks.empty() || EVP_Cipher(cipher_.get(), bytes, bytes, blocks.size_bytes()) > 0);
}

void Aes::rekey(Block key) {
  require_aes(
      EVP_EncryptInit_ex(cipher_.get(), nullptr, nullptr, reinterpret_cast<uint8_t*>(&key), nullptr) == 1);
}

#if FLOWKEEL_IPSEC_MB
struct Gcm::Schedule {
  alignas(64) gcm_key_data key;
  gcm_context_data context;
  IMB_MGR* manager = multi_buffer();

  ~Schedule() { wipe(this, sizeof *this); }
};

Gcm::Engine Gcm::fastest() { return multi_buffer() != nullptr ? Engine::kIpsecMb : Engine::kOpenSsl; }
#else
struct Gcm::Schedule {};

Gcm::Engine Gcm::fastest() { return Engine::kOpenSsl; }
#endif

Gcm::Gcm(const AesKey& key, Engine engine) {
  if (engine == Engine::kOpenSsl) {
    cipher_ = make_cipher(EVP_aes_128_gcm(), key);
    return;
  }
  if (fastest() != engine) throw Error("libipsec-mb is not available");
#if FLOWKEEL_IPSEC_MB
  schedule_ = std::make_unique<Schedule>();
  IMB_AES128_GCM_PRE(schedule_->manager, key.bytes.data(), &schedule_->key);
#endif
}

Gcm::~Gcm() = default;

void Gcm::seal(const Nonce& nonce, std::span<uint8_t> text, uint8_t* tag) {
#if FLOWKEEL_IPSEC_MB
  if (schedule_) {
    IMB_AES128_GCM_ENC(schedule_->manager, &schedule_->key, &schedule_->context, text.data(), text.data(),
                       text.size(), nonce.data(), nullptr, 0, tag, kTagSize);
    return;
  }
#endif
  int size = 0;
  run_gcm(cipher_.get(), true, nonce, text);
  require_aes(EVP_CipherFinal_ex(cipher_.get(), tag, &size) == 1 &&
              EVP_CIPHER_CTX_ctrl(cipher_.get(), EVP_CTRL_GCM_GET_TAG, kTagSize, tag) == 1);
}

bool Gcm::open(const Nonce& nonce, std::span<uint8_t> text, const uint8_t* tag) {
  uint8_t found[kTagSize];
#if FLOWKEEL_IPSEC_MB
  if (schedule_) {
    // This only computes the tag.
    IMB_AES128_GCM_DEC(schedule_->manager, &schedule_->key, &schedule_->context, text.data(), text.data(),
                       text.size(), nonce.data(), nullptr, 0, found, kTagSize);
    return CRYPTO_memcmp(found, tag, kTagSize) == 0;
  }
#endif
  int size = 0;
  run_gcm(cipher_.get(), false, nonce, text);
  std::memcpy(found, tag, kTagSize);
  require_aes(EVP_CIPHER_CTX_ctrl(cipher_.get(), EVP_CTRL_GCM_SET_TAG, kTagSize, found) == 1);
  return EVP_CipherFinal_ex(cipher_.get(), found, &size) == 1;
}

}  // namespace flowkeel::privacy
