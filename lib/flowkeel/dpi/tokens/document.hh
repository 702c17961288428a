// The files of a rule exchange: a line "flowkeel-ids KIND 1 DIGEST SIGNATURE", a line of JSON, and any bytes.
#pragma once

#include <flowkeel/dpi/tokens/format.hh>

#include <nlohmann/json.hpp>

namespace flowkeel::dpi {

// A rule generator's public key.
class Signer {
 public:
  // From the text of a PEM file. Throws Error.
  explicit Signer(std::string_view pem);

  bool has_signed(Bytes message, Bytes signature) const;

 private:
  std::array<uint8_t, 32> key_{};
};

// NOLINTNEXTLINE(bugprone-exception-escape): the JSON library's destructor allocates.
struct Document {
  nlohmann::json body;
  std::string payload;

  // With a signer, one that it has not signed is refused. Throws Error.
  static Document parse(std::string_view text, std::string_view kind, const Signer* signer = nullptr);

  // Calls `read`, and turns the JSON library's complaints into Error.
  template <class Read>
  static auto guarded(Read read) {
    try {
      return read();
    } catch (const nlohmann::json::exception& error) {
      throw Error(std::string("the file is damaged: ") + error.what());
    }
  }
};

// The index of a JSON string among `words`. Throws Error.
size_t choice_of(const nlohmann::json& word, std::initializer_list<std::string_view> words);

}  // namespace flowkeel::dpi
