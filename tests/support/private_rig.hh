// A PrefixMatch gateway to send packets through, one at a time.
#pragma once

#include "tests/support/packets6.hh"
#include "tests/support/rig.hh"

#include <flowkeel/privacy/gateway/decryptor.hh>
#include <flowkeel/privacy/gateway/encryptor.hh>

#include <fmt/format.h>

namespace flowkeel::test {

using Packets = std::vector<Buffer>;

inline const End6 kClient6{address6("fd00:1::1"), 5000};
inline const End6 kServer6{address6("fd00:2::1"), 80};

// Files with the same `family` have the same secrets.
inline std::string key_text(std::initializer_list<int> masters = {1}, int sealing = 1, char family = 'a') {
  auto secret = [&](int number) {
    std::string digits = privacy::digest_of(fmt::format("{}{}", family, number));
    return digits + " " + privacy::digest_of(digits).substr(0, 8);
  };
  std::string text = fmt::format("flowkeel-key 1\nnames {}\n", secret(0));
  for (int id : masters) text += fmt::format("master {} {}\n", id, secret(id));
  return text + fmt::format("seal {}\n", sealing);
}

inline privacy::Keys keys_of(const std::string& text = key_text()) {
  return privacy::Keys::parse(text, "key");
}

// Where a sealed packet's transport header is.
inline size_t outer_transport(const Buffer& sealed) { return ip6::kSize + (sealed[ip6::kSize + 1] + 1) * 8; }

inline FlowKey6 names_of(const Buffer& sealed) {
  Flow6 flow;
  EXPECT_EQ(parse_flow(sealed, flow), Drop::kNone);
  return flow.key;
}

struct Outcome {
  Packets packets;
  Packets answers;
  Drop drop = Drop::kNone;
};

struct PrivateRig {
  static constexpr uint32_t kStart = 1'800'000'000;

  explicit PrivateRig(std::shared_ptr<const privacy::Setup> setup, uint32_t now = kStart)
      : now(now), gateway(std::move(setup), false, now) {}
  explicit PrivateRig(const privacy::Settings& settings = {}, const privacy::Keys& keys = keys_of(),
                      uint32_t now = kStart)
      : PrivateRig(
            privacy::Setup::make(settings, keys, "accept to 198.18.2.0/24,fd00:2::/64", "rules", false),
            now) {}

  Outcome encrypt(Direction direction, const Buffer& packet) {
    return run(encryptor, direction, packet, privacy::kMostOverhead);
  }
  Outcome decrypt(Direction direction, const Buffer& packet) {
    return run(decryptor, direction, packet, 0, true);
  }

  // These expect one packet.
  Buffer seal(Direction direction, const Buffer& packet) { return only(encrypt(direction, packet)); }
  Buffer open(Direction direction, const Buffer& packet) { return only(decrypt(direction, packet)); }

  uint32_t now;
  privacy::Gateway gateway;
  privacy::Encryptor encryptor{gateway};
  privacy::Decryptor decryptor{gateway};

 private:
  static Buffer only(const Outcome& outcome) {
    if (outcome.packets.size() == 1) return outcome.packets[0];
    throw std::runtime_error(fmt::format("{} packets; drop: {}", outcome.packets.size(), name(outcome.drop)));
  }

  Outcome run(auto& half, Direction direction, const Buffer& packet, size_t headroom, auto... more) {
    Buffer roomy(headroom + packet.size(), 0xee);
    std::ranges::copy(packet, roomy.begin() + headroom);
    std::span<uint8_t> memory = fenced(roomy);
    privacy::Parcel parcel{memory.subspan(headroom), direction};
    half.drops = {};
    half.process({&parcel, 1}, {now, uint64_t{now} * 1000}, more...);
    Outcome outcome;
    if (!parcel.bytes.empty()) {
      EXPECT_GE(parcel.bytes.data(), memory.data());
      outcome.packets.emplace_back(parcel.bytes.begin(), parcel.bytes.end());
    }
    for (const privacy::Offspring& made : half.offspring)
      (made.is_answer ? outcome.answers : outcome.packets).push_back(made.bytes);
    for (size_t reason = 0; reason < static_cast<size_t>(Drop::kCount); reason++) {
      if (half.drops[Drop(reason)] != 0) outcome.drop = Drop(reason);
    }
    return outcome;
  }
};

}  // namespace flowkeel::test
