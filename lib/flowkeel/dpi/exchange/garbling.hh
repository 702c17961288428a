// Obfuscated rule encryption: the provider gets each piece's key, and the holder of the token key does not see the piece.
//
// Each piece has a fresh circuit, garbled with the half gates of Zahur, Rosulek and Evans. The rule generator has fixed
// the provider's choices in the oblivious transfer and signed them, so no signature is checked inside a circuit.
#pragma once

#include <flowkeel/dpi/detect/rules.hh>
#include <flowkeel/dpi/exchange/circuit.hh>
#include <flowkeel/dpi/exchange/transfer.hh>
#include <flowkeel/dpi/tokens/cipher.hh>

namespace flowkeel::dpi {

// The provider's secret: a document's payload is the chooser's seed, and then each piece, padded with zeros.
class Evaluator {
 public:
  // All of these throw Error.
  explicit Evaluator(const Document& secret);

  // The payload of the offer that goes with it: a point for each bit of each piece.
  std::string choices() const;
  // Of the garbler's next part; 0 after the last.
  size_t next_size() const;
  void take(Bytes part);
  // Once it has had all the parts.
  std::shared_ptr<const Rules> rules() const { return rules_; }

 private:
  size_t bits_of(size_t piece) const {
    return 8 * rules_->format.streams[rules_->pieces[piece].stream].length;
  }

  std::shared_ptr<Rules> rules_;
  std::vector<Block> pieces_;
  Chooser chooser_;
  bool greeted_ = false;
};

class Garbler {
 public:
  // The offer's signature must have been checked. Two with the same key and seed make the same parts. Throws Error.
  Garbler(const Document& offer, Block token_key, Block seed);

  // First the check and the transfer's greeting, and then a circuit for each piece. Empty after the last.
  std::vector<uint8_t> next();

 private:
  std::vector<uint8_t> garble(size_t piece);

  Format format_;
  std::vector<uint8_t> streams_;  // of each piece
  std::string choices_;
  RuleKeys keys_;
  Generator random_;
  Offerer offerer_;
  size_t made_ = 0;
  size_t chosen_ = 0;  // bytes of `choices_`
};

}  // namespace flowkeel::dpi
