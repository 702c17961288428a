#include "tests/support/dpi_rig.hh"
#include "tests/support/random.hh"

#include <flowkeel/dpi/exchange/circuit.hh>
#include <flowkeel/dpi/exchange/transfer.hh>

namespace flowkeel::test {
namespace {

using dpi::Block;

// Gives `take` each message that a sender makes of a server's payload.
template <class Take>
void encode(const TestRules& rules, const std::string& text, Take take) {
  dpi::ByteQueue out;
  dpi::Encoder encoder(rules.profile->format, rules.keys, 1, out);
  dpi::Cursor cursor{0, tcp::kServer, rules.profile->all_wants(tcp::kServer)};
  encoder.open(cursor);
  encoder.put(cursor, {dpi::Entry::kData, dpi::Buffer::kPayload, false, 0, text});
  EXPECT_TRUE(out.take_messages([&](dpi::Type type, Bytes body) {
    take(type, body);
    return true;
  }));
}

TEST(Tokens, TheFastCipherIsOpenSsls) {
  dpi::Generator random(1);
  for (size_t size = 0; size < 40; size++) {
    std::vector<Block> keys(size);
    std::vector<Block> blocks(size);
    std::vector<Block> expected;
    for (size_t i = 0; i < size; i++)
      expected.push_back(dpi::aes_with(keys[i] = random())(blocks[i] = random()));
    for (auto engine : {dpi::KeyedBlocks::Engine::kOpenSsl, dpi::KeyedBlocks::fastest()}) {
      std::vector<Block> got = blocks;
      dpi::KeyedBlocks(engine).encrypt(keys.data(), got);
      EXPECT_TRUE(got == expected);
    }
  }
}

TEST(Tokens, EqualTextNeverGivesEqualCiphertext) {
  constexpr size_t kSize = 200'000, kHeader = 20;
  std::vector<uint64_t> tokens;
  int epochs = 0;
  encode(TestRules(), std::string(kSize, 'a'), [&](dpi::Type type, Bytes body) {
    epochs += type == dpi::Type::kEpoch ? 1 : 0;
    for (size_t at = kHeader; type == dpi::Type::kTokens && at < body.size(); at += 8)
      tokens.push_back(load<uint64_t>(&body[at]));
  });
  EXPECT_GT(epochs, 1);
  EXPECT_EQ(tokens.size(), kSize - 3);
  std::ranges::sort(tokens);
  EXPECT_EQ(std::ranges::adjacent_find(tokens), tokens.end());
}

uint64_t hits_in(const TestRules& rules, const std::string& text) {
  dpi::DetectorCounters counters;
  dpi::Session session(rules.rules, 1 << 30, counters);
  dpi::Session::Lane lane;
  encode(rules, text, [&](dpi::Type type, Bytes body) {
    EXPECT_TRUE(type == dpi::Type::kHello || session.take(lane, type, body));
  });
  return counters.hits;
}

TEST(Tokens, EveryOccurrenceIsFoundAcrossEpochs) {
  std::string text;
  for (int i = 0; i < 30'000; i++) text += i % 3 == 0 ? "evil " : "devi ";
  EXPECT_EQ(hits_in(TestRules(), text), 10'000U);
}

TEST(Tokens, ShortTokensMatchByChanceAsOftenAsTheirSizeSays) {
  const std::string text(64 << 16, 'a');
  EXPECT_NEAR(hits_in(TestRules(16), text), 64, 30);
  EXPECT_EQ(hits_in(TestRules(40), text), 0U);
}

TEST(RuleExchange, TheCircuitIsAes) {
  struct InClear : dpi::Gates {
    dpi::Wire conjoin(dpi::Wire one, dpi::Wire other) override {
      count++;
      return one & other;
    }
    size_t count = 0;
  };
  dpi::Generator random(2);
  for (int round = 0; round < 20; round++) {
    const Block key = random();
    const Block input = random();
    InClear gates;
    gates.negation = 1;
    dpi::Wires wires;
    for (size_t bit = 0; bit < wires.size(); bit++) wires[bit] = input >> bit & 1;
    run_aes(gates, dpi::expand_key(key), wires);
    Block output = 0;
    for (size_t bit = 0; bit < wires.size(); bit++) output |= wires[bit] << bit;
    EXPECT_TRUE(output == dpi::aes_with(key)(input));
    EXPECT_EQ(gates.count, dpi::kAndGates);
  }
}

TEST(RuleExchange, AChooserGetsOnlyThePadThatItChose) {
  dpi::Chooser chooser(3);
  const dpi::Offerer offerer(4);
  chooser.hear(offerer.greeting());
  for (uint64_t number = 0; number < 8; number++) {
    const std::array<Block, 2> pads = offerer.pads(number, chooser.choose(number, number % 2 != 0));
    EXPECT_TRUE(chooser.pad(number) == pads[number % 2] && pads[0] != pads[1]);
  }
  EXPECT_THROW(offerer.pads(0, dpi::Point{7}), dpi::Error);
}

}  // namespace
}  // namespace flowkeel::test
