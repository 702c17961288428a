#include <flowkeel/dpi/exchange/garbling.hh>
#include <flowkeel/dpi/tokens/document.hh>

namespace flowkeel::dpi {
namespace {

constexpr size_t kWires = std::tuple_size_v<Wires>;
constexpr size_t kGreetingSize = sizeof(Block) + kPointSize;

// Two labels for each chosen bit and one for each of the padding, the gates, and the outputs' colours.
constexpr size_t circuit_size(size_t bits) { return (kWires + bits + 2 * kAndGates + 1) * sizeof(Block); }

Block if_coloured(Wire wire, Block value) { return value & -(wire & 1); }

Block colours_of(const Wires& wires) {
  Block colours = 0;
  for (size_t bit = 0; bit < kWires; bit++) colours |= (wires[bit] & 1) << bit;
  return colours;
}

// Hashes labels with a tweak for each half gate: P(P(x) ^ tweak) ^ P(x), after Guo, Katz, Wang and Yu.
class HalfGates : public Gates {
 protected:
  HalfGates(Block check, size_t piece) : permutation_(aes_with(check)), tweak_(Block{piece} << 64) {}

  // The first half of the labels are of the gate's first wire.
  template <size_t Count>
  std::array<Block, Count> hash(std::array<Block, Count> labels) {
    permutation_.encrypt(labels);
    std::array<Block, Count> hashes;
    for (size_t i = 0; i < Count; i++) hashes[i] = labels[i] ^ (tweak_ + 2 * i / Count);
    tweak_ += 2;
    permutation_.encrypt(hashes);
    for (size_t i = 0; i < Count; i++) hashes[i] ^= labels[i];
    return hashes;
  }

 private:
  Aes permutation_;
  Block tweak_;
};

// Its wires are the labels for 0.
class GarblingGates : public HalfGates {
 public:
  GarblingGates(Block check, size_t piece, Writer& out) : HalfGates(check, piece), out_(out) {}

  Wire conjoin(Wire a, Wire b) override {
    const auto [a0, a1, b0, b1] = hash<4>({a, a ^ negation, b, b ^ negation});
    const Block garblers = a0 ^ a1 ^ if_coloured(b, negation);
    const Block evaluators = b0 ^ b1 ^ a;
    out_.put(garblers);
    out_.put(evaluators);
    return a0 ^ if_coloured(a, garblers) ^ b0 ^ if_coloured(b, evaluators ^ a);
  }

 private:
  Writer& out_;
};

class EvaluatingGates : public HalfGates {
 public:
  EvaluatingGates(Block check, size_t piece, Reader& in) : HalfGates(check, piece), in_(in) {}

  Wire conjoin(Wire a, Wire b) override {
    const auto [of_a, of_b] = hash<2>({a, b});
    const auto garblers = in_.get<Block>();
    const auto evaluators = in_.get<Block>();
    return of_a ^ if_coloured(a, garblers) ^ of_b ^ if_coloured(b, evaluators ^ a);
  }

 private:
  Reader& in_;
};

}  // namespace

Evaluator::Evaluator(const Document& secret)
    : rules_(Rules::without_keys(secret)), chooser_(Reader(bytes_of(secret.payload)).get<Block>()) {
  if (secret.payload.size() != (1 + rules_->pieces.size()) * sizeof(Block))
    throw Error("the file is damaged: it lacks some pieces");
  for (Reader in(bytes_of(secret.payload).subspan(sizeof(Block))); !in.empty();)
    pieces_.push_back(in.get<Block>());
}

std::string Evaluator::choices() const {
  std::string points;
  for (size_t piece = 0; piece < pieces_.size(); piece++) {
    for (size_t bit = 0; bit < bits_of(piece); bit++)
      points += text_of(chooser_.choose(piece * kWires + bit, (pieces_[piece] >> bit & 1) != 0));
  }
  return points;
}

size_t Evaluator::next_size() const {
  if (!greeted_) return kGreetingSize;
  return rules_->keys.size() < pieces_.size() ? circuit_size(bits_of(rules_->keys.size())) : 0;
}

void Evaluator::take(Bytes part) {
  if (part.empty() || part.size() != next_size()) throw Error("the circuits do not fit these rules");
  Reader in(part);
  if (!std::exchange(greeted_, true)) {
    rules_->check = in.get<Block>();
    return chooser_.hear(in.get<Point>());
  }
  const size_t piece = rules_->keys.size();
  Wires wires;
  for (size_t bit = 0; bit < kWires; bit++) {
    wires[bit] = bit >= bits_of(piece)
                     ? in.get<Block>()
                     : in.get<std::array<Block, 2>>()[static_cast<size_t>(pieces_[piece] >> bit & 1)] ^
                           chooser_.pad(piece * kWires + bit);
  }
  EvaluatingGates gates(rules_->check, piece, in);
  run_aes(gates, {}, wires);
  rules_->keys.push_back(colours_of(wires) ^ in.get<Block>());
}

Garbler::Garbler(const Document& offer, Block token_key, Block seed)
    : choices_(offer.payload),
      keys_(token_key,
            Document::guarded([&] { return block_from_hex(offer.body.at("id").get<std::string>()); })),
      random_(seed),
      offerer_(random_()) {
  Document::guarded([&] {
    format_ = Format::of(offer.body);
    size_t bits = 0;
    for (size_t stream : offer.body.at("pieces")) {
      if (stream >= format_.streams.size()) throw Error("the file is damaged: a piece has no stream");
      streams_.push_back(stream);
      bits += 8 * format_.streams[stream].length;
    }
    if (choices_.size() != bits * kPointSize) throw Error("the file is damaged: it lacks some choices");
  });
}

std::vector<uint8_t> Garbler::next() {
  if (made_++ != 0) return made_ - 2 < streams_.size() ? garble(made_ - 2) : std::vector<uint8_t>();
  std::vector<uint8_t> greeting(kGreetingSize);
  Writer out(greeting.data());
  out.put(keys_.check());
  out.put(offerer_.greeting());
  return greeting;
}

std::vector<uint8_t> Garbler::garble(size_t piece) {
  const TokenStream& stream = format_.streams[streams_[piece]];
  const size_t bits = 8 * stream.length;
  std::vector<uint8_t> circuit(circuit_size(bits));
  Writer out(circuit.data());
  GarblingGates gates(keys_.check(), piece, out);
  gates.negation = random_() | 1;
  Wires wires;
  for (size_t bit = 0; bit < kWires; bit++) {
    wires[bit] = random_();
    if (bit >= bits) {
      out.put(wires[bit]);
      continue;
    }
    const auto [zero, one] = offerer_.pads(piece * kWires + bit, load<Point>(&bytes_of(choices_)[chosen_]));
    chosen_ += kPointSize;
    out.put(wires[bit] ^ zero);
    out.put(wires[bit] ^ gates.negation ^ one);
  }
  RoundKeys round_keys = expand_key(keys_.of_stream(stream));
  run_aes(gates, round_keys, wires);
  privacy::wipe(round_keys.data(), sizeof round_keys);
  out.put(colours_of(wires));
  return circuit;
}

}  // namespace flowkeel::dpi
