#include <flowkeel/net/address.hh>
#include <flowkeel/privacy/crypto/keys.hh>

#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/rand.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <vector>

namespace flowkeel::privacy {
namespace {

constexpr size_t kLargestKeyFile = 32 << 10;

// HKDF with SHA-256 (RFC 5869).
AesKey derive(Bytes master, std::string_view purpose, Bytes detail) {
  static EVP_KDF* const hkdf = EVP_KDF_fetch(nullptr, "HKDF", nullptr);
  std::string info = fmt::format("flowkeel 1 {}:", purpose);
  info.append(detail.begin(), detail.end());
  char digest[] = "SHA256";
  const OSSL_PARAM parameters[] = {
      OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, digest, 0),
      OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, const_cast<uint8_t*>(master.data()),
                                        master.size()),
      OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, info.data(), info.size()),
      OSSL_PARAM_construct_end()};
  std::unique_ptr<EVP_KDF_CTX, decltype(&EVP_KDF_CTX_free)> context(EVP_KDF_CTX_new(hkdf), EVP_KDF_CTX_free);
  AesKey key;
  if (!context || EVP_KDF_derive(context.get(), key.bytes.data(), key.bytes.size(), parameters) != 1) {
    throw Error("OpenSSL cannot derive a key with HKDF");
  }
  return key;
}

// Views, so that no copy of a key is left behind.
std::vector<std::string_view> words_of(std::string_view line) {
  constexpr std::string_view kSpace = " \t\r";
  std::vector<std::string_view> words;
  line = line.substr(0, line.find('#'));
  for (size_t at = 0; (at = line.find_first_not_of(kSpace, at)) != line.npos; at += words.back().size()) {
    words.push_back(line.substr(at, line.find_first_of(kSpace, at) - at));
  }
  return words;
}

// A secret is 64 digits, and then the first 8 of their SHA-256.
bool read_secret(std::string_view digits, std::string_view check, std::span<uint8_t> secret) {
  if (digits.size() != 2 * secret.size() || digest_of(digits).substr(0, 8) != check) return false;
  for (size_t i = 0; i < secret.size(); i++) {
    auto byte = parse_number(digits.substr(2 * i, 2), 255, 16);
    if (!byte) return false;
    secret[i] = *byte;
  }
  return true;
}

}  // namespace

void wipe(void* data, size_t size) { OPENSSL_cleanse(data, size); }

void fill_random(std::span<uint8_t> bytes) {
  if (RAND_bytes(bytes.data(), bytes.size()) != 1) throw Error("OpenSSL has no random numbers");
}

std::string digest_of(std::string_view text) {
  std::array<uint8_t, 32> digest{};
  if (EVP_Digest(text.data(), text.size(), digest.data(), nullptr, EVP_sha256(), nullptr) != 1) {
    throw Error("OpenSSL has no SHA-256");
  }
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

Keys Keys::read(const std::string& path) {
  int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) throw Error(fmt::format("{}: cannot read the key file: {}", path, strerror(errno)));
  struct stat status = {};
  Secret<kLargestKeyFile> text;
  bool regular = fstat(file, &status) == 0 && S_ISREG(status.st_mode);
  ssize_t size = regular ? ::read(file, text.bytes.data(), kLargestKeyFile) : -1;
  close(file);
  if (size < 0 || size != status.st_size) throw Error(path + ": not a Flowkeel key file");
  Keys keys = parse({reinterpret_cast<const char*>(text.bytes.data()), static_cast<size_t>(size)}, path);
  if ((status.st_mode & 077) != 0) {
    throw Error(fmt::format("{}: other users have access to this key file (mode {:04o}); make it 0600", path,
                            status.st_mode & 0777));
  }
  return keys;
}

Keys Keys::parse(std::string_view text, const std::string& source) {
  Keys keys;
  bool begun = false;
  bool named = false;
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  for (unsigned line = 1; !text.empty(); line++) {
    size_t end = std::min(text.find('\n'), text.size() - 1);
    auto words = words_of(text.substr(0, end + (text[end] == '\n' ? 0 : 1)));
    text.remove_prefix(end + 1);
    if (words.empty()) continue;
    auto require = [&](bool holds, const char* cause) {
      if (!holds) throw Error(fmt::format("{}:{}: {}", source, line, cause));
    };
    constexpr const char* kDamaged = "the key file is damaged: this key fails its check";
    uint8_t id = words.size() > 1 ? parse_number(words[1], 255).value_or(0) : 0;
    if (!begun) {
      require(words.size() == 2 && words[0] == "flowkeel-key", "not a Flowkeel key file");
      require(id == 1, "this key file has a format that only a later Flowkeel reads");
      begun = true;
    } else if (words[0] == "names" && !named) {
      require(words.size() == 3 && read_secret(words[1], words[2], keys.names_.bytes), kDamaged);
      named = true;
    } else if (words[0] == "master" && id != 0 && !keys.has(id)) {
      require(words.size() == 4 && read_secret(words[2], words[3], keys.masters_[id].bytes), kDamaged);
    } else {
      require(words[0] == "seal" && words.size() == 2 && id != 0 && keys.sealing_id_ == 0,
              "the key file is damaged: this line is unknown or repeated");
      keys.sealing_id_ = id;
    }
  }
  if (!begun) throw Error(source + ": not a Flowkeel key file");
  if (!named || !keys.has(keys.sealing_id_))
    throw Error(source + ": the key file is damaged: a line is missing");
  return keys;
}

AesKey Keys::context_key(uint8_t id, Bytes context) const {
  return derive(masters_.at(id).bytes, "context", context);
}

AesKey Keys::naming_key(std::string_view purpose) const { return derive(names_.bytes, purpose, {}); }

bool Keys::names_alike(const Keys& other) const {
  return CRYPTO_memcmp(names_.bytes.data(), other.names_.bytes.data(), names_.bytes.size()) == 0;
}

}  // namespace flowkeel::privacy
