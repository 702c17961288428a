// BlindBox's DPIEnc: a token t becomes the first bytes of AES(AES(stream key, t), salt).
#pragma once

#include <flowkeel/dpi/tokens/format.hh>

namespace flowkeel::dpi {

Aes aes_with(Block key);
Block random_block();

// Its first 12 bytes are random.
struct Epoch {
  enum class Purpose : uint8_t { kMatch, kDisclose };
  static constexpr size_t kSize = 12;

  Block random = 0;

  Block salt(Purpose purpose, uint32_t count) const {
    return random | Block{count | static_cast<uint32_t>(purpose) << 31} << 8 * kSize;
  }
};

// Encrypts each block under a key of its own.
class KeyedBlocks {
 public:
  enum class Engine : uint8_t { kOpenSsl, kAesNi };

  static Engine fastest();

  explicit KeyedBlocks(Engine engine = fastest());
  void encrypt(const Block* keys, std::span<Block> blocks);

 private:
  std::optional<Aes> reference_;
};

// The keys of one rule set. No two sets share any, so a keyword that has been removed can no longer be found.
class RuleKeys {
 public:
  RuleKeys(Block token_key, Block rule_set) : key_(aes_with(token_key)(rule_set)) {}
  RuleKeys(const RuleKeys&) = default;
  RuleKeys& operator=(const RuleKeys&) = default;
  ~RuleKeys() { privacy::wipe(&key_, sizeof key_); }

  Block of_stream(const TokenStream& stream) const;
  // Names the rule set and the token key together, and is public.
  Block check() const { return aes_with(key_)(~Block{0}); }

 private:
  Block key_;
};

// AES in counter mode, as a source of numbers that whoever has the seed can repeat.
class Generator {
 public:
  explicit Generator(Block seed) : aes_(aes_with(seed)) {}

  Block operator()() { return aes_(counter_++); }

 private:
  Aes aes_;
  Block counter_ = 0;
};

// Encrypts or decrypts part of the copy that a disclosure key opens. `message` counts from the flow's opening.
void mask_copy(const Aes& key, Buffer buffer, uint32_t message, uint64_t offset, std::span<uint8_t> bytes);

}  // namespace flowkeel::dpi
