// The primitives against published vectors, the key file, and the replay window.
#include "tests/support/private_rig.hh"
#include "tests/support/random.hh"

#include <set>

namespace flowkeel::test {
namespace {

using privacy::Gcm;

Buffer from_hex(std::string_view digits) {
  Buffer bytes;
  for (size_t at = 0; at < digits.size(); at += 2)
    bytes.push_back(*parse_number(digits.substr(at, 2), 255, 16));
  return bytes;
}

privacy::AesKey aes_key(const Buffer& bytes) {
  privacy::AesKey key;
  std::ranges::copy(bytes, key.bytes.begin());
  return key;
}

// The AES-128 samples that NIST publishes for SP 800-38G.
TEST(Ff1, GivesTheStandardsSamples) {
  struct Sample {
    uint32_t radix;
    std::string tweak, clear, cipher;
  };
  for (const Sample& sample :
       {Sample{10, "", "0123456789", "2433477484"},
        {10, "39383736353433323130", "0123456789", "6124200773"},
        {36, "3737373770717273373737", "0123456789abcdefghi", "a9tv40mll9kdu509eum"}}) {
    auto halves = [&](const std::string& text) {
      return privacy::Ff1::Halves{std::stoull(text.substr(0, text.size() / 2), nullptr, sample.radix),
                                  std::stoull(text.substr(text.size() / 2), nullptr, sample.radix)};
    };
    privacy::Ff1 ff1(aes_key(from_hex("2b7e151628aed2a6abf7158809cf4f3c")), sample.radix,
                     sample.clear.size());
    EXPECT_EQ(ff1.encrypt(from_hex(sample.tweak), halves(sample.clear)), halves(sample.cipher));
    EXPECT_EQ(ff1.decrypt(from_hex(sample.tweak), halves(sample.cipher)), halves(sample.clear));
  }
}

// Test case 2 of McGrew and Viega's specification.
TEST(Gcm, BothEnginesGiveThePublishedVector) {
  for (Gcm::Engine engine : {Gcm::Engine::kOpenSsl, Gcm::fastest()}) {
    Buffer text(16), tag(16);
    Gcm({}, engine).seal({}, text, tag.data());
    EXPECT_EQ(text, from_hex("0388dace60b6a392f328c2b971b2fe78"));
    EXPECT_EQ(tag, from_hex("ab6e47d42cec13bdf53a67b21257bddf"));
  }
}

TEST(Gcm, EachEngineOpensTheOthersTextAndChecksTheTag) {
  Random random(1);
  privacy::AesKey key = aes_key(random.bytes(16));
  Gcm reference(key, Gcm::Engine::kOpenSsl), fast(key);
  for (uint32_t size = 0; size < 600; size++) {
    Gcm &sealer = size % 2 == 0 ? fast : reference, &opener = size % 2 == 0 ? reference : fast;
    const Buffer clear = random.bytes(size);
    Buffer text = clear, tag(16);
    sealer.seal(privacy::nonce_of(size), text, tag.data());
    Buffer copy = text, forged = tag;
    forged[random.below(16)] ^= 1 << random.below(8);
    EXPECT_FALSE(opener.open(privacy::nonce_of(size), copy, forged.data()));
    EXPECT_TRUE(opener.open(privacy::nonce_of(size), text, tag.data()));
    EXPECT_EQ(text, clear);
  }
}

TEST(Keys, EveryPurposeMasterAndContextHasItsOwn) {
  privacy::Keys keys = keys_of(key_text({1, 2}));
  std::set<std::array<uint8_t, 16>> seen;
  for (const char* purpose : {"flow", "endpoint4", "endpoint6", "labels", "classes", "check"})
    seen.insert(keys.naming_key(purpose).bytes);
  for (uint8_t master : {1, 2}) {
    for (uint8_t context : {1, 2}) seen.insert(keys.context_key(master, {&context, 1}).bytes);
  }
  EXPECT_EQ(seen.size(), 10U);
}

TEST(Keys, ADamagedFileIsRefusedWithoutQuotingIt) {
  const std::string good = key_text();
  for (size_t at = 0; at < good.size(); at++) {
    std::string changed = good;
    changed[at] = changed[at] == '7' ? '8' : '7';
    for (const std::string& text : {changed, good.substr(0, std::min(at, good.size() - 2))}) {
      try {
        keys_of(text);
        ADD_FAILURE() << "taken: " << text;
      } catch (const privacy::Error& error) {
        EXPECT_EQ(std::string(error.what()).find(good.substr(21, 6)), std::string::npos);
      }
    }
  }
}

TEST(ReplayWindow, AdmitsEachNumberOnceWithinItsReach) {
  constexpr uint32_t kReach = privacy::ReplayWindow::kReach;
  for (uint32_t first : {0U, UINT32_MAX - 3'000'000}) {
    Random random(first);
    privacy::ReplayWindow window;
    std::set<uint32_t> seen;
    uint32_t top = first;
    for (int step = 0; step < 40'000; step++) {
      uint32_t behind = std::min(top, random.below(random.below(2) == 0 ? 100 : 2 * kReach));
      uint32_t ahead = random.below(random.below(4000) == 0 ? 3 * kReach : 50);
      uint32_t counter = random.below(2) == 0 ? top - behind : top + ahead;
      bool admitted = window.admit(counter, false);
      top = std::max(top, counter);
      if (seen.contains(counter) || top - counter <= kReach) {
        ASSERT_EQ(admitted, !seen.contains(counter)) << counter;
      }
      if (admitted) seen.insert(counter);
    }
  }
}

TEST(Namer, AnEndpointsNameIsReversibleAndChecksItself) {
  Random random(2);
  privacy::Namer namer(keys_of());
  for (int trial = 0; trial < 2000; trial++) {
    End end = random.end();
    privacy::Endpoint own{privacy::widened(end.host), Be16::of(end.port), ip::kUdp, true};
    privacy::Labels labels{1 + random.below(1 << 22), Be16::of(random.word())};
    Ipv6 name = namer.alone(own, labels);
    EXPECT_EQ(namer.reveal(name, labels.port), own);
    EXPECT_FALSE(namer.reveal(Ipv6::of(name.value() ^ Ipv6::Number{1} << random.below(128)), labels.port));
    EXPECT_FALSE(namer.reveal(name, Be16::of(labels.port.value() + 1)));
  }
}

}  // namespace
}  // namespace flowkeel::test
