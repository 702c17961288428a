#include "tests/support/rig.hh"

#include <flowkeel/redundancy/link_end.hh>

#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <random>

namespace flowkeel::test {
namespace {

using redundancy::LinkEnd;

// Two ends, and a link that may lose, repeat and reorder. All that arrives must be what was sent.
struct LossyLink {
  struct Flight {
    size_t to;
    Buffer wire;
    Buffer sent;
  };

  explicit LossyLink(uint64_t seed, unsigned bits = 22) : random(seed), bits(bits) {
    restart(0);
    restart(1);
  }

  void restart(size_t end) {
    ends[end] = std::make_unique<LinkEnd>();
    ASSERT_TRUE(ends[end]->allocate(bits, random()));
  }
  Buffer noise(size_t size) {
    Buffer bytes(size);
    for (uint8_t& byte : bytes) byte = random();
    return bytes;
  }
  void fly(size_t to, Bytes wire, const Buffer& sent) {
    coded += wire.size();
    for (int copies = random() % 100 < loss             ? 0
                      : loss != 0 && random() % 50 == 0 ? 2
                                                        : 1;
         copies > 0; copies--)
      flying.emplace(now + 10 + random() % (1 + jitter), Flight{to, {wire.begin(), wire.end()}, sent});
  }
  void tick() {
    for (now++; !flying.empty() && flying.begin()->first <= now; flying.erase(flying.begin())) {
      const Flight& flight = flying.begin()->second;
      const auto [drop, packet] = ends[flight.to]->receive(flight.wire);
      undecodable += drop != Drop::kNone ? 1 : 0;
      ASSERT_TRUE(drop != Drop::kNone || std::ranges::equal(packet, flight.sent));
    }
    for (size_t end = 0; end < 2 && now % 16 == 0; end++) {
      if (ends[end]->decoder.owed() != 0)
        fly(1 - end, ends[end]->acknowledge(kClient.host, kServer.host), {});
    }
  }
  void send(size_t from, const Buffer& packet) {
    plain += packet.size();
    fly(1 - from, ends[from]->send(packet), packet);
    tick();
  }
  // The share of bytes that is saved. Segments are cut elsewhere each time.
  double download(const Buffer& file, size_t from = 0) {
    plain = coded = 0;
    for (size_t at = 0, size = 1 + random() % 1300; at < file.size(); at += size, size = 1348) {
      const Bytes part = Bytes(file).subspan(at, std::min(size, file.size() - at));
      send(from, tcp_packet(kServer, {kClient.host, static_cast<uint16_t>(random())}, kAck,
                            {part.begin(), part.end()}));
    }
    for (int i = 0; i < 200; i++) tick();
    return 1 - static_cast<double>(coded) / static_cast<double>(plain);
  }

  std::mt19937_64 random;
  unsigned bits;
  std::array<std::unique_ptr<LinkEnd>, 2> ends;
  std::multimap<uint64_t, Flight> flying;
  uint64_t now = 0, loss = 0, jitter = 0, plain = 0, coded = 0, undecodable = 0;
};

TEST(Redundancy, ARepeatedDownloadIsMostlyLeftOut) {
  LossyLink link(1);
  const Buffer file = link.noise(1 << 20);
  EXPECT_NEAR(link.download(file), -0.01, 0.005);
  EXPECT_GT(link.download(file), 0.9);
  EXPECT_GT(link.download(Buffer(1 << 20, 0)), 0.85);
  EXPECT_EQ(link.undecodable, 0U);
}

TEST(Redundancy, LossAndReorderingCostNoOtherPacket) {
  for (uint64_t seed = 0; seed < 5; seed++) {
    LossyLink link(seed);
    link.loss = 5;
    link.jitter = 40;
    const Buffer file = link.noise(1 << 19);
    link.download(file, seed % 2);
    EXPECT_GT(link.download(file, seed % 2), 0.8);
    EXPECT_EQ(link.undecodable, 0U);
  }
}

TEST(Redundancy, EitherEndMayRestartAtAnyTime) {
  for (uint64_t seed = 0; seed < 20; seed++) {
    LossyLink link(seed, 20);
    link.loss = 5;
    link.jitter = 20;
    const Buffer file = link.noise(200'000);
    link.download(file);
    for (size_t at = 0; at < 600; at++) {
      if (at % 200 == 50) link.restart(link.random() % 2);
      const auto* first = &file[link.random() % (file.size() - 1400)];
      link.send(at % 4 / 3, udp_packet(kServer, kClient, {first, first + link.random() % 1400}));
    }
    EXPECT_LT(link.undecodable, 150U) << "only what was sent before the news of a restart came";
    link.download(file);
    link.undecodable = 0;
    EXPECT_GT(link.download(file), 0.75);
    EXPECT_EQ(link.undecodable, 0U);
  }
}

TEST(Redundancy, ACacheThatWrapsStaysRight) {
  LossyLink link(2, redundancy::kLeastBits);
  link.jitter = 20;
  for (int turn = 0; turn < 20; turn++) {
    const Buffer file = link.noise(100'000);
    link.download(file);
    EXPECT_GT(link.download(file), 0.85);
  }
  EXPECT_EQ(link.undecodable, 0U);
  // So late that what they refer to is gone.
  link.jitter = 2000;
  const Buffer file = link.noise(50'000);
  for (int turn = 0; turn < 60; turn++) link.download(file);
}

TEST(Redundancy, ADamagedReferenceIsNeverDelivered) {
  LossyLink link(3);
  const Buffer packet = udp_packet(kServer, kClient, link.noise(1000));
  link.send(0, packet);
  link.download({});
  const Bytes coded = link.ends[0]->send(packet);
  ASSERT_LT(coded.size(), 60U);
  Buffer damaged(coded.begin(), coded.end());
  damaged[damaged.size() - 4] ^= 1;
  EXPECT_EQ(link.ends[1]->receive(damaged).drop, Drop::kNotCached);
  link.download({});
  EXPECT_GT(link.ends[0]->send(packet).size(), packet.size());
}

TEST(Redundancy, OddPacketsAndUnequalCachesPassWhole) {
  LossyLink link(4);
  link.bits = 20;
  link.restart(1);
  const Buffer large = udp_packet(kServer, kClient, link.noise(1000));
  Buffer experimental = udp_packet(kServer, kClient);
  experimental[ip::kProtocol] = redundancy::kProtocol;
  for (const Buffer& packet :
       {resealed(experimental), with_fragment_field(large, 0x2000), with_options(large, {1, 1, 1, 0})})
    link.send(0, packet);
  const Buffer file = link.noise(100'000);
  link.download(file);
  EXPECT_LT(link.download(file), 0);
  EXPECT_EQ(link.undecodable, 0U);
}

}  // namespace
}  // namespace flowkeel::test
