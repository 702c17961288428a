// Encrypted rules, as a detector has them. A keyword is made of pieces, each one token long.
#pragma once

#include <flowkeel/dpi/detect/regex.hh>
#include <flowkeel/dpi/tokens/eve.hh>

namespace flowkeel::dpi {

struct Document;

inline constexpr int64_t kUnbounded = int64_t{1} << 60;
// A flow that has this bit has matched a `pass` rule.
inline constexpr uint16_t kPassedBit = 0;

struct Keyword {
  struct Part {
    uint32_t piece;
    uint32_t at;
  };

  uint32_t length = 0;
  std::vector<Part> parts;  // under exact match
  std::string text;         // under probable cause; folded if `nocase`
  bool nocase = false;
  bool at_start = false;  // it must begin exactly at the check's `low`
  bool at_end = false;    // it must end the buffer
};

// Its base is the end of the buffer's last match if it is relative, and otherwise the buffer's start.
struct Check {
  enum class Kind : uint8_t {
    kKeywords,  // one of them lies between `low` and `high` from the base
    kRegex,
    kSize,  // between `low` and `high` bytes follow the base
  };

  Kind kind = Kind::kKeywords;
  Buffer buffer = Buffer::kPayload;
  bool negated = false;
  bool relative = false;
  bool first_only = false;  // later occurrences do not count
  int64_t low = 0;
  int64_t high = kUnbounded;
  std::vector<Keyword> keywords;
  Regex regex;
};

struct FlowBit {
  enum class Use : uint8_t { kIsSet, kIsNotSet, kSet, kUnset, kToggle };

  Use use;
  uint16_t bit;
};

struct Rule {
  Alert alert;
  uint16_t selector = 0;
  bool silent = false;
  bool per_message = false;   // else it looks only at the payload, and matches once a turn
  std::vector<Check> checks;  // those of one buffer together
  std::vector<FlowBit> bits;
};

struct Rules {
  struct Piece {
    uint8_t stream;
    std::vector<uint32_t> wakes;  // the rules that are worth judging once it has come
  };

  // These throw Error. The second is for a document with no keys yet.
  static std::shared_ptr<const Rules> of(const Document& document);
  static std::shared_ptr<Rules> without_keys(const Document& document);

  Format format;
  Block check = 0;
  std::vector<Piece> pieces;
  std::vector<Block> keys;  // of each piece
  std::vector<Rule> rules;  // in the order in which they are judged
  Descriptions descriptions;
};

}  // namespace flowkeel::dpi
