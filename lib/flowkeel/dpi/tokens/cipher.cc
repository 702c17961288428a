#include <flowkeel/dpi/tokens/cipher.hh>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace flowkeel::dpi {
namespace {

#ifdef __x86_64__
// Each round key is made just before it is used. With its last word rotated into every column, ShiftRows changes
// nothing, so AESENCLAST gives the schedule's SubWord and round constant, and unlike AESKEYGENASSIST it is pipelined.
template <size_t Lanes>
[[gnu::target("aes,ssse3")]] inline void encrypt_lanes(const Block* keys, Block* blocks) {
  const __m128i rotate_last_word = _mm_set1_epi32(0x0c0f0e0d);
  __m128i key[Lanes];
  __m128i state[Lanes];
#pragma GCC unroll 8
  for (size_t i = 0; i < Lanes; i++) {
    key[i] = _mm_loadu_si128(reinterpret_cast<const __m128i*>(keys + i));
    state[i] = _mm_loadu_si128(reinterpret_cast<const __m128i*>(blocks + i)) ^ key[i];
  }
  constexpr int kConstants[] = {0x01, 0x02, 0x04, 0x08, 0x10, 0x20, 0x40, 0x80, 0x1b, 0x36};
#pragma GCC unroll 10
  for (size_t round = 0; round < 10; round++) {
#pragma GCC unroll 8
    for (size_t i = 0; i < Lanes; i++) {
      const __m128i word =
          _mm_aesenclast_si128(_mm_shuffle_epi8(key[i], rotate_last_word), _mm_set1_epi32(kConstants[round]));
      key[i] ^= _mm_slli_si128(key[i], 4);
      key[i] ^= _mm_slli_si128(key[i], 8) ^ word;
      state[i] = round < 9 ? _mm_aesenc_si128(state[i], key[i]) : _mm_aesenclast_si128(state[i], key[i]);
    }
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < Lanes; i++) _mm_storeu_si128(reinterpret_cast<__m128i*>(blocks + i), state[i]);
}

[[gnu::target("aes,ssse3")]] void encrypt_interleaved(const Block* keys, std::span<Block> blocks) {
  size_t at = 0;
  for (; at + 4 <= blocks.size(); at += 4) encrypt_lanes<4>(keys + at, &blocks[at]);
  for (; at < blocks.size(); at++) encrypt_lanes<1>(keys + at, &blocks[at]);
}

bool has_aes_instructions() { return __builtin_cpu_supports("aes") && __builtin_cpu_supports("ssse3"); }
#else
void encrypt_interleaved(const Block*, std::span<Block>) {}
bool has_aes_instructions() { return false; }
#endif

}  // namespace

Aes aes_with(Block key) {
  privacy::AesKey bytes;
  store(bytes.bytes.data(), key);
  return Aes(bytes);
}

Block random_block() {
  Block block = 0;
  privacy::fill_random({reinterpret_cast<uint8_t*>(&block), sizeof block});
  return block;
}

KeyedBlocks::Engine KeyedBlocks::fastest() {
  return has_aes_instructions() ? Engine::kAesNi : Engine::kOpenSsl;
}

KeyedBlocks::KeyedBlocks(Engine engine) {
  if (engine == Engine::kOpenSsl) reference_ = aes_with(0);
  if (engine == Engine::kAesNi && !has_aes_instructions()) throw Error("this processor has no AES-NI");
}

void KeyedBlocks::encrypt(const Block* keys, std::span<Block> blocks) {
  if (!reference_) return encrypt_interleaved(keys, blocks);
  for (Block& block : blocks) {
    reference_->rekey(*keys++);
    block = (*reference_)(block);
  }
}

Block RuleKeys::of_stream(const TokenStream& stream) const {
  const std::array<uint8_t, sizeof(Block)> label = {static_cast<uint8_t>(stream.buffer), stream.length,
                                                    stream.nocase, stream.trigger};
  return aes_with(key_)(load<Block>(label.data()));
}

void mask_copy(const Aes& key, Buffer buffer, uint32_t message, uint64_t offset, std::span<uint8_t> bytes) {
  const Block place = Block{buffer == Buffer::kPayload ? 0 : message} << 96 | Block{number(buffer)} << 64;
  const size_t skipped = offset % sizeof(Block);
  std::vector<Block> pad((skipped + bytes.size()) / sizeof(Block) + 1);
  for (size_t i = 0; i < pad.size(); i++) pad[i] = place | (offset / sizeof(Block) + i);
  key.encrypt(pad);
  const uint8_t* mask = reinterpret_cast<const uint8_t*>(pad.data()) + skipped;
  for (uint8_t& byte : bytes) byte ^= *mask++;
}

}  // namespace flowkeel::dpi
