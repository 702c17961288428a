// What a sender and a detector must agree on: which bytes become tokens, and how.
#pragma once

#include <flowkeel/privacy/crypto/aes.hh>
#include <flowkeel/tcp/connection.hh>

#include <nlohmann/json_fwd.hpp>

#include <algorithm>
#include <bitset>
#include <utility>

namespace flowkeel::dpi {

using privacy::Aes;
using privacy::Block;
using privacy::Error;
using tcp::kClient;
using tcp::kServer;
using tcp::kSides;
using tcp::Side;

// The parts of a direction's traffic in which a rule can look. The numbers go over the channel.
enum class Buffer : uint8_t {
  kPayload,
  kRequestBody,
  kResponseBody,
  kMethod,
  kUri,
  kRawUri,
  kRequestLine,
  kResponseLine,
  kProtocol,
  kStatusCode,
  kStatusText,
  kHeader,
  kRawHeader,
  kHeaderNames,
  kCookie,
  kHost,
  kRawHost,
  kUserAgent,
  kReferer,
  kAccept,
  kAcceptEncoding,
  kAcceptLanguage,
  kConnection,
  kContentLength,
  kContentType,
  kLocation,
  kServerHeader,
  kServerName,
  kSite,  // ".HOST\n" and the URI, or ".NAME\n/" for TLS
  kCount,
};
inline constexpr size_t kBuffers = static_cast<size_t>(Buffer::kCount);
using BufferSet = std::bitset<kBuffers>;

constexpr size_t number(Buffer buffer) { return static_cast<size_t>(buffer); }
// These come a part at a time, and only their last `window` bytes count. The others come whole.
constexpr bool is_streamed(Buffer buffer) { return buffer <= Buffer::kResponseBody; }
// By Suricata's name, such as "http.uri". Throws Error.
Buffer buffer_named(std::string_view name);

inline constexpr size_t kLongestToken = sizeof(Block);
inline constexpr size_t kMostStreams = 255;

// Tokens of one kind, which have a key of their own.
struct TokenStream {
  Buffer buffer;
  uint8_t length;
  bool nocase;
  bool trigger;  // each token comes with the disclosure key, masked
};

struct Format {
  std::vector<TokenStream> streams;
  uint32_t pieces = 0;  // the tokens that the detector looks for
  uint32_t window = 0;
  uint8_t token_size = 8;  // bytes of ciphertext
  bool delimited = false;

  // Throws Error, or an exception of the JSON library.
  static Format of(const nlohmann::json& body);
  // A new epoch costs the detector a cipher call for each piece.
  uint32_t epoch_tokens() const { return std::clamp<uint64_t>(32 * uint64_t{pieces}, 1 << 16, 1 << 19); }
};

// One thing that has happened in a direction of a flow, in clear.
struct Entry {
  enum Kind : uint8_t {
    kData,
    kMessage,  // a new HTTP message: every buffer but the payload is empty again
    kTurn,     // this side begins to speak, at `offset` of the payload
    kJudge,    // a verdict is wanted; `offset` is for whoever asks
  };

  Kind kind = kData;
  Buffer buffer = Buffer::kPayload;
  bool complete = false;  // the buffer ends with these bytes
  uint64_t offset = 0;
  std::string bytes{};
};

inline Bytes bytes_of(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}
inline std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
inline char folded(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | 0x20) : letter;
}
std::string folded(std::string_view text);
// Throws Error.
std::string from_hex(std::string_view digits);
Block block_from_hex(std::string_view digits);

}  // namespace flowkeel::dpi
