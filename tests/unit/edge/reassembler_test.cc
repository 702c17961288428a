// Reassembly, for both IP versions.
#include "tests/support/fence.hh"
#include "tests/support/random.hh"
#include "tests/unit/edge/pieces.hh"

#include <flowkeel/edge/reassembler.hh>

#include <gtest/gtest.h>

#include <set>

namespace flowkeel::test {
namespace {

using edge::Reassembler;

// The parameter is the IP version.
class ReassemblerTest : public testing::TestWithParam<int> {
 protected:
  static Buffer datagram(uint16_t id, const Buffer& payload, uint32_t sender = 1, bool tcp = false) {
    auto make = [&](auto from, auto to) {
      return identified(tcp ? tcp_packet(from, to, tcp::kAck, payload) : udp_packet(from, to, payload), id);
    };
    if (GetParam() == 4) return make(End{Ipv4::of(0xc6120000 + sender), 1}, End{address("198.19.0.1"), 2});
    return make(End6{Ipv6::of(address6("fd00::").value() + sender), 1}, End6{address6("fd01::1"), 2});
  }

  // Returns the datagram that it completes.
  Buffer add(const Buffer& fragment) {
    std::optional<Reassembler::Whole> whole = reassembler.add(fenced(fragment), now);
    EXPECT_LE(reassembler.bytes(), kLimits.bytes);
    EXPECT_LE(reassembler.datagrams(), kLimits.datagrams);
    return whole ? whole->bytes : Buffer();
  }

  Buffer add_all(const std::vector<Buffer>& fragments) {
    Buffer last;
    for (const Buffer& fragment : fragments) last = add(fragment);
    return last;
  }

  uint64_t dropped() const {
    uint64_t sum = 0;
    for (size_t i = 1; i < static_cast<size_t>(Drop::kCount); i++) sum += drops[static_cast<Drop>(i)];
    return sum;
  }

  static constexpr Reassembler::Limits kLimits{2 << 20, 500, 1000};
  Random random{20};
  DropCounters drops;
  Reassembler reassembler{drops, kLimits, 1};
  Reassembler::Clock now = 5000;
};
INSTANTIATE_TEST_SUITE_P(Ip, ReassemblerTest, testing::Values(4, 6));

// What should become of one datagram's fragments, found by marking bytes.
struct PlainDatagram {
  Buffer whole;
  std::set<std::pair<size_t, size_t>> held;
  std::vector<bool> have;
  bool spoilt = false;
  size_t lost = 0;

  // True if that completes it.
  bool add(size_t from, size_t to) {
    if (spoilt || held.contains({from, to})) {
      lost++;
    } else if (std::count(have.begin() + from, have.begin() + to, true) > 0) {
      lost += 1 + std::exchange(held, {}).size();
      spoilt = true;
    } else {
      held.emplace(from, to);
      std::fill(have.begin() + from, have.begin() + to, true);
    }
    if (spoilt || std::count(have.begin(), have.end(), false) > 0) return false;
    held.clear();
    have.assign(have.size(), false);
    return true;
  }
};

TEST_P(ReassemblerTest, AgreesWithAPlainModelUnderReorderingDuplicatesAndOverlaps) {
  size_t completed = 0;
  uint64_t overlaps = 0;
  uint64_t timeouts = 0;
  for (int round = 0; round < 200; round++) {
    std::vector<PlainDatagram> models(6);
    std::vector<std::array<size_t, 3>> arrivals;
    for (size_t i = 0; i < models.size(); i++) {
      size_t size = 100 + random.below(300);
      models[i].whole = datagram(i % 2, random.bytes(size - 8), 1 + i / 2);
      models[i].have.resize(size);
      for (size_t from = 0, to = 0; from < size; from = to) {
        to = std::min(size, from + size_t{8} * (1 + random.below(10)));
        for (int copies = random.below(30) == 0 ? 0 : 1 + random.below(6) / 5; copies > 0; copies--)
          arrivals.push_back({i, from, to});
      }
      size_t stray = size_t{8} * random.below(size / 8 - 2);
      if (random.below(4) == 0) arrivals.push_back({i, stray, stray + 16});
    }
    for (; !arrivals.empty(); arrivals.pop_back()) {
      std::swap(arrivals.back(), arrivals[random.below(arrivals.size())]);
      auto [i, from, to] = arrivals.back();
      bool completes = models[i].add(from, to);
      ASSERT_EQ(add(piece(models[i].whole, from, to)), completes ? models[i].whole : Buffer());
      completed += completes ? 1 : 0;
    }
    reassembler.expire(now += kLimits.timeout);
    for (const PlainDatagram& model : models) {
      overlaps += model.lost;
      timeouts += model.held.size();
    }
    ASSERT_EQ(drops[Drop::kFragmentOverlap], overlaps);
    ASSERT_EQ(drops[Drop::kFragmentTimeout], timeouts);
    ASSERT_EQ(reassembler.datagrams() + reassembler.bytes(), 0);
  }
  EXPECT_GT(completed, 500);
  EXPECT_EQ(dropped(), overlaps + timeouts);
}

TEST_P(ReassemblerTest, ACopyWithOtherBytesSpoilsTheDatagram) {
  std::vector<Buffer> all = pieces(datagram(1, Buffer(100, 1)), 40);
  EXPECT_EQ(add_all({all[1], pieces(datagram(1, Buffer(100, 2)), 40)[1], all[0], all[1], all[2]}), Buffer());
  EXPECT_EQ(drops.report(), "fragment_overlap 5\n");
}

TEST_P(ReassemblerTest, FragmentsMustAgreeOnTheEnd) {
  for (uint16_t id = 0; id < 4; id++) {
    Buffer end = piece(datagram(id, Buffer(72)), 40, 80);
    Buffer beyond = piece(datagram(id, Buffer(112)), 80, id < 2 ? 96 : 120);
    add_all(id % 2 == 0 ? std::vector{end, beyond} : std::vector{beyond, end});
  }
  EXPECT_EQ(drops.report(), "fragment_overlap 8\n");
}

TEST_P(ReassemblerTest, TheFirstFragmentMustHoldTheWholeTransportHeader) {
  Buffer whole = datagram(1, Buffer(100), 1, true);
  add_all({piece(whole, 0, 8), piece(whole, 0, 16)});
  whole[headers_of(whole) + tcp::kOffset] = 0x80;
  add(piece(whole, 0, 24));
  EXPECT_EQ(drops.report(), "truncated 3\n");
  EXPECT_EQ(add_all(pieces(whole, 32)), whole);
}

TEST_P(ReassemblerTest, RefusesOddAndEmptyFragments) {
  Buffer whole = datagram(1, Buffer(100));
  add_all({piece(whole, 8, 20), piece(whole, 8, 8)});
  EXPECT_EQ(drops.report(), "malformed 2\n");
  EXPECT_EQ(reassembler.datagrams(), 0);
}

TEST_P(ReassemblerTest, TakesTheLongestDatagramInTheSmallestPiecesAndNoLonger) {
  size_t most = Reassembler::kLongest - datagram(1, {}).size();
  Buffer whole = datagram(1, random.bytes(most));
  std::vector<Buffer> all = pieces(whole, 8);
  std::ranges::reverse(all);
  EXPECT_EQ(add_all(all), whole);
  whole.push_back(0);
  EXPECT_EQ(add_all(pieces(whole, 1200)), Buffer());
  EXPECT_EQ(drops.report(), "too_big 1\n");
}

TEST_P(ReassemblerTest, TimeRunsFromTheFirstFragment) {
  std::vector<Buffer> all = pieces(datagram(1, Buffer(100)), 40);
  for (Reassembler::Clock wait : {999, 1000}) {
    add(all[0]);
    now += 500;
    add(all[1]);
    now += wait - 500;
    EXPECT_EQ(add(all[2]).empty(), wait == 1000);
  }
  EXPECT_EQ(drops.report(), "fragment_timeout 2\n");
}

TEST_P(ReassemblerTest, AFloodFromOneSenderDisplacesOnlyItself) {
  for (size_t size : {8, 8000}) {
    Buffer good = datagram(7, Buffer(4000), 2);
    std::vector<Buffer> all = pieces(good, 1200);
    Buffer junk = piece(datagram(0, Buffer(9000)), 0, size);
    Buffer last;
    uint16_t id = 0;
    for (const Buffer& fragment : all) {
      for (int i = 0; i < 1000; i++) {
        put16(junk, GetParam() == 4 ? 4 : 46, id++);
        add(GetParam() == 4 ? resealed(junk) : junk);
      }
      last = add(fragment);
    }
    EXPECT_EQ(last, good);
    reassembler.expire(now += 10'000);
  }
  EXPECT_GT(drops[Drop::kFragmentsFull], 3000);
  EXPECT_EQ(dropped(), 8000);
}

TEST_P(ReassemblerTest, AFloodFromManySendersLetsPromptDatagramsThrough) {
  uint32_t sender = 100;
  for (uint16_t id = 0; id < 100; id++) {
    Buffer good = datagram(id, Buffer(100));
    Buffer last;
    for (const Buffer& fragment : pieces(good, 40)) {
      for (int i = 0; i < 10; i++) add(piece(datagram(0, Buffer(40), sender++), 0, 8));
      last = add(fragment);
    }
    ASSERT_EQ(last, good);
  }
  EXPECT_EQ(drops[Drop::kFragmentsFull] + reassembler.datagrams(), 3000);
}

TEST_P(ReassemblerTest, KeepsAMarkOfCongestion) {
  auto marked = [](Buffer packet, uint8_t ecn) {
    packet[1] = GetParam() == 4 ? ecn : ecn << 4;
    return GetParam() == 4 ? resealed(packet) : packet;
  };
  Buffer whole = datagram(1, Buffer(72));
  EXPECT_EQ(add_all({marked(piece(whole, 0, 40), 2), marked(piece(whole, 40, 80), 3)}), marked(whole, 3));
  EXPECT_EQ(add_all({piece(whole, 0, 40), marked(piece(whole, 40, 80), 3)}), Buffer());
  EXPECT_EQ(drops.report(), "malformed 2\n");
}

TEST_P(ReassemblerTest, MakesOnlySoundDatagramsUnderMutation) {
  size_t made = 0;
  for (int round = 0; round < 3000; round++) {
    now += 100;
    for (Buffer fragment : pieces(datagram(round, Buffer(60), 1, round % 2 == 0), 32)) {
      if (random.below(3) == 0) fragment = random.mutated(fragment);
      if (random.below(20) == 0) fragment.resize(random.below(fragment.size()));
      if (!edge::is_fragment(fenced(fragment))) continue;
      if (!is_ipv6(fragment) && header_length(fragment) <= fragment.size()) fragment = resealed(fragment);
      Buffer whole = add(fragment);
      if (whole.empty()) continue;
      made++;
      ASSERT_EQ(ip_length(whole.data()), whole.size());
      ASSERT_FALSE(edge::is_fragment(whole));
    }
  }
  EXPECT_GT(made, 800);
}

TEST(ReassemblerIpv4, APieceLeftOverIsNotJoinedToTheNextDatagramWithItsNumber) {
  DropCounters drops;
  Reassembler reassembler(drops);
  Buffer whole = udp_packet(End{address("198.18.1.1"), 1}, End{address("198.19.0.1"), 2}, Buffer(8));
  reassembler.add(piece(identified(whole, 0), 8, 16), 0);
  for (uint16_t id = 1; id < 17'000; id++) {
    for (const Buffer& fragment : pieces(identified(whole, id), 8)) reassembler.add(fragment, 0);
  }
  EXPECT_FALSE(reassembler.add(piece(identified(whole, 0), 0, 8), 0));
  EXPECT_EQ(drops.report(), "fragment_timeout 1\n");
}

TEST(ReassemblerIpv6, ExtensionHeadersStayOnTheirSideOfTheFragmentHeader) {
  DropCounters drops;
  Reassembler reassembler(drops);
  Buffer plain = udp_packet(End6{address6("fd00::1"), 1}, End6{address6("fd01::1"), 2}, Buffer(100));
  Buffer inner = identified(with_extension(plain, ip6::kDestinationOptions), 1);
  EXPECT_FALSE(edge::is_fragment(inner));
  // RFC 7112: this one ends before the UDP header.
  EXPECT_FALSE(reassembler.add(piece(inner, 0, 8), 0));
  EXPECT_EQ(drops.report(), "truncated 1\n");

  std::optional<Reassembler::Whole> whole;
  std::vector<Buffer> all = pieces(inner, 48);
  for (Buffer& fragment : all)
    whole = reassembler.add(fragment = with_extension(fragment, ip6::kHopByHop), 0);
  ASSERT_TRUE(whole);
  EXPECT_EQ(whole->bytes, with_extension(inner, ip6::kHopByHop));
  EXPECT_EQ(edge::fragments(whole->bytes, whole->largest_fragment), all);
}

}  // namespace
}  // namespace flowkeel::test
