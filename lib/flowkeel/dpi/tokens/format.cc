#include <flowkeel/dpi/tokens/format.hh>

#include <nlohmann/json.hpp>

namespace flowkeel::dpi {

Buffer buffer_named(std::string_view name) {
  static constexpr std::array<std::string_view, kBuffers> kNames = {"payload",
                                                                    "http.request_body",
                                                                    "http.response_body",
                                                                    "http.method",
                                                                    "http.uri",
                                                                    "http.uri.raw",
                                                                    "http.request_line",
                                                                    "http.response_line",
                                                                    "http.protocol",
                                                                    "http.stat_code",
                                                                    "http.stat_msg",
                                                                    "http.header",
                                                                    "http.header.raw",
                                                                    "http.header_names",
                                                                    "http.cookie",
                                                                    "http.host",
                                                                    "http.host.raw",
                                                                    "http.user_agent",
                                                                    "http.referer",
                                                                    "http.accept",
                                                                    "http.accept_enc",
                                                                    "http.accept_lang",
                                                                    "http.connection",
                                                                    "http.content_len",
                                                                    "http.content_type",
                                                                    "http.location",
                                                                    "http.server",
                                                                    "tls.sni",
                                                                    "site"};
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) throw Error("this Flowkeel knows no buffer " + std::string(name));
  return static_cast<Buffer>(found - kNames.begin());
}

Format Format::of(const nlohmann::json& body) {
  const nlohmann::json& own = body.at("format");
  const int bits = own.at("token_bits");
  Format format;
  format.pieces = own.at("pieces");
  format.window = own.at("window");
  format.token_size = bits / 8;
  format.delimited = own.at("tokens") == "delimiter";
  bool sound = bits >= 16 && bits <= 64 && bits % 8 == 0 && format.window >= 1024 && format.window <= 1 << 20;
  for (const auto& stream : own.at("streams")) {
    const size_t length = stream.at("length");
    sound = sound && length >= 1 && length <= kLongestToken;
    format.streams.push_back({buffer_named(stream.at("buffer").get<std::string>()),
                              static_cast<uint8_t>(length), stream.at("nocase"), stream.at("trigger")});
  }
  if (!sound || format.streams.size() > kMostStreams) throw Error("its token format is out of range");
  return format;
}

std::string folded(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = folded(letter);
  return result;
}

std::string from_hex(std::string_view digits) {
  std::string bytes;
  for (; !digits.empty(); digits.remove_prefix(2)) {
    std::optional<uint64_t> byte =
        digits.size() < 2 ? std::nullopt : parse_number(digits.substr(0, 2), 255, 16);
    if (!byte) throw Error("expected hexadecimal digits");
    bytes.push_back(static_cast<char>(*byte));
  }
  return bytes;
}

Block block_from_hex(std::string_view digits) {
  if (digits.size() != 2 * sizeof(Block)) throw Error("expected 32 hexadecimal digits");
  return load<Block>(bytes_of(from_hex(digits)).data());
}

}  // namespace flowkeel::dpi
