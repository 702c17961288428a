// Rule updates, with two gateways on either side of the provider's Firewall.
#include "tests/support/firewall_rig.hh"
#include "tests/support/private_rig.hh"
#include "tests/support/random.hh"

#include <flowkeel/privacy/rules/publication.hh>

#include <set>

namespace flowkeel::test {
namespace {

using privacy::Step;

struct Outsourced {
  explicit Outsourced(const std::string& rules, privacy::Mode mode = privacy::Mode::kFlow) {
    settings.mode = mode;
    publish(rules, Step::kUpdate);
    for (auto& end : ends) end = std::make_unique<PrivateRig>(setup());
  }

  std::shared_ptr<privacy::Setup> setup() const {
    return privacy::Setup::make(settings, keys, book, "labels", true);
  }
  void publish(const std::string& rules, Step step) {
    auto labels = book.empty() ? privacy::LabelBook(keys) : privacy::LabelBook::parse(book, "labels", keys);
    provider.reload(
        to_text(privacy::publish(policy::read_policy(rules, "rules"), step, {}, keys, labels).policy));
    book = labels.text();
  }
  void reload(size_t end) { ends[end]->gateway.install(setup()); }
  void update(const std::string& rules) {
    publish(rules, Step::kUpdate);
    reload(0);
    reload(1);
    publish(rules, Step::kRetire);
  }
  void wait(uint32_t seconds) {
    for (auto& end : ends) end->now += seconds;
    provider.wait(1000 * seconds);
  }

  bool passes(Direction way, const Buffer& packet) {
    Outcome sealed = ends[index(way)]->encrypt(way, packet);
    if (sealed.packets.empty() || !provider.passes(way, sealed.packets[0])) return false;
    return ends[1 - index(way)]->decrypt(way, provider.out).packets == Packets{packet};
  }

  privacy::Keys keys = keys_of();
  privacy::Settings settings;
  std::string book;
  FirewallRig provider{"drop", 1 << 15};
  std::array<std::unique_ptr<PrivateRig>, 2> ends;  // inside, outside
};

struct Talk {
  bool say(Outsourced& path, Direction way, uint8_t flags) {
    const size_t end = index(way);
    if (!is_tcp) return path.passes(way, udp_packet(ends[end], ends[1 - end]));
    const size_t size = flags == kAck ? 10 : 0;
    Buffer transport = with_ports(ends[end], ends[1 - end], 20, Buffer(size));
    store_be32(&transport[tcp::kSequence], next[end]);
    store_be32(&transport[tcp::kAcknowledgment], next[1 - end]);
    put16(transport, 12, 0x5000 | flags);
    put16(transport, 14, 10'000);
    bool passed = path.passes(way, ip_packet(ends[end].host, ends[1 - end].host, ip::kTcp, transport, 16));
    if (passed) next[end] += std::max<size_t>(size, 1);
    return passed;
  }
  bool open(Outsourced& path) {
    return say(path, kOut, kSyn) && say(path, kIn, kSyn | kAck) && say(path, kOut, kAck);
  }
  // How many of two packets pass.
  int exchange(Outsourced& path) { return int{say(path, kIn, kAck)} + int{say(path, kOut, kAck)}; }

  std::array<End, 2> ends;
  bool is_tcp;
  std::array<uint32_t, 2> next = {1000, 9000};
};

// Forbids a range of servers and one of ports, and cuts the clients' class to no purpose.
struct Edition {
  explicit Edition(Random& random) : host(random.below(64)), port(random.below(64)), cut(random.below(64)) {}

  std::string text(bool every_packet) const {
    return fmt::format(
        "{}drop to 198.18.2.{}-198.18.2.{}\ndrop protocol 6,17 to any port {}-{}\n"
        "count from 198.18.1.0-198.18.1.{}\naccept outbound\n",
        every_packet ? "option every-packet\naccept state established reply\n" : "", host, host + 3, port,
        port + 3, cut);
  }
  bool allows(const Talk& talk) const {
    return (talk.ends[1].host.value() & 255) - host > 3 && talk.ends[1].port - port > 3;
  }

  uint32_t host, port, cut;
};

class UpdatesUnderLoad : public testing::TestWithParam<std::pair<privacy::Mode, bool>> {};
INSTANTIATE_TEST_SUITE_P(Updates, UpdatesUnderLoad,
                         testing::Values(std::pair{privacy::Mode::kFlow, false},
                                         std::pair{privacy::Mode::kEndpoint, true}));

TEST_P(UpdatesUnderLoad, AHundredBreakNoAllowedConnectionAndPassNoForbiddenPacket) {
  auto [mode, every_packet] = GetParam();
  Random random(6);
  Edition now(random), before = now;
  Outsourced path(now.text(every_packet), mode);
  std::vector<Talk> talks;
  uint16_t port = 1000;
  int ended = 0, refused = 0, survived = 0;
  // Until the update is over, either edition may decide.
  auto load = [&](bool settled) {
    for (int opened = 0; opened < 3; opened++) {
      End client{Ipv4::of(0xc6120100 + random.below(64)), port++};
      End server{Ipv4::of(0xc6120200 + random.below(64)), static_cast<uint16_t>(random.below(64))};
      Talk talk{{client, server}, random.below(2) == 0};
      bool passed = talk.open(path);
      if (settled || now.allows(talk) == before.allows(talk)) {
        ASSERT_EQ(passed, now.allows(talk));
      }
      passed ? talks.push_back(talk) : void(refused++);
    }
    std::erase_if(talks, [&](Talk& talk) {
      int passed = talk.exchange(path);
      if (now.allows(talk) && (before.allows(talk) || settled)) {
        EXPECT_EQ(passed, 2);
        survived++;
      } else if (settled) {
        EXPECT_EQ(passed, 0);
        ended++;
      }
      return settled && !now.allows(talk);
    });
    path.wait(1);
  };
  for (int update = 0; update < 100 && !HasFailure(); update++) {
    SCOPED_TRACE(update);
    before = std::exchange(now, Edition(random));
    path.publish(now.text(every_packet), Step::kUpdate);
    load(false);
    path.reload(update % 2);
    load(false);
    path.reload(1 - update % 2);
    load(true);
    path.publish(now.text(every_packet), Step::kRetire);
    load(true);
  }
  EXPECT_GT(survived, 10'000);
  EXPECT_GT(std::min(ended, refused), 100);
}

TEST(Updates, UnchangedClassesKeepTheirLabelsAndNoneIsReused) {
  Outsourced path("accept to 198.18.9.0/24");
  auto label = [&](const char* host) { return path.setup()->labels.ipv4[address(host).value()]; };
  const uint32_t kept = label("198.18.9.1");
  std::set<uint32_t> given = {kept};
  for (int last = 1; last <= 50; last++) {
    path.update(fmt::format("accept to 198.18.9.0/24\ndrop to 198.18.2.0-198.18.2.{}", last));
    EXPECT_EQ(label("198.18.9.1"), kept);
    EXPECT_TRUE(given.insert(label("198.18.2.0")).second);
  }
  size_t size = path.book.size();
  path.publish("accept to 198.18.9.0/24\ndrop to 198.18.2.0-198.18.2.50", Step::kForget);
  EXPECT_LT(path.book.size(), size / 5);
  EXPECT_EQ(label("198.18.9.1"), kept);
}

TEST(Updates, AGatewayThatMissedOneOpensNoConnectionUnderRetiredRules) {
  Outsourced path("accept outbound");
  path.publish("drop to 198.18.2.1\naccept outbound", Step::kUpdate);
  path.publish("drop to 198.18.2.1\naccept outbound", Step::kRetire);
  EXPECT_FALSE(path.passes(kOut, udp_packet(kClient, kServer)));
}

TEST(Updates, AnEndedFlowMayBeBegunFromTheSideThatIsStillAllowed) {
  Outsourced path("accept");
  ASSERT_TRUE(path.passes(kIn, udp_packet(kServer, kClient)) &&
              path.passes(kOut, udp_packet(kClient, kServer)));
  path.update("accept outbound");
  EXPECT_FALSE(path.passes(kIn, udp_packet(kServer, kClient)));
  // One packet ends the old flow at the other gateway, and one at the provider.
  for (int lost = 0; lost < 2; lost++) path.passes(kOut, udp_packet(kClient, kServer));
  EXPECT_TRUE(path.passes(kOut, udp_packet(kClient, kServer)));
  EXPECT_TRUE(path.passes(kIn, udp_packet(kServer, kClient)));
}

TEST(Updates, AFlowThatTheProviderHasForgottenTakesNewNames) {
  Outsourced path("accept outbound");
  Talk talk{{kClient, kServer}, false};
  ASSERT_TRUE(talk.open(path));
  path.update("drop to 198.18.2.9\naccept outbound");
  EXPECT_EQ(talk.exchange(path), 2);
  path.wait(301);
  EXPECT_TRUE(talk.open(path));
}

TEST(Updates, AGatewayRefusesOlderRulesAndADamagedBook) {
  Outsourced path("accept");
  auto old = path.setup();
  path.update("drop");
  EXPECT_THROW(path.ends[0]->gateway.install(old), privacy::Error);
  EXPECT_THROW(privacy::LabelBook::parse(path.book, "labels", keys_of(key_text({1}, 1, 'b'))),
               privacy::Error);
  for (size_t at = 0; at < path.book.size(); at++) {
    std::string damaged = path.book;
    damaged[at] ^= 1;
    EXPECT_THROW(privacy::LabelBook::parse(damaged, "labels", path.keys), privacy::Error);
    EXPECT_THROW(privacy::LabelBook::parse(path.book.substr(0, at), "labels", path.keys), privacy::Error);
  }
}

TEST(Updates, AFloodOfNewFlowsDoesNotUnpinAConnection) {
  Outsourced path("accept outbound");
  path.settings.capacity = 1024;
  for (auto& end : path.ends) end = std::make_unique<PrivateRig>(path.setup());
  Talk talk{{kClient, kServer}, true};
  ASSERT_TRUE(talk.open(path));
  path.update("drop to 198.18.2.9\naccept outbound");
  for (uint16_t port = 1; port < 10'000; port++)
    ASSERT_TRUE(path.passes(kOut, udp_packet({kClient.host, port}, kServer)));
  EXPECT_EQ(path.ends[0]->gateway.pins.size(), 1024U);
  EXPECT_GT(path.ends[0]->gateway.pins.evictions(), 8000U);
  EXPECT_EQ(talk.exchange(path), 2);
}

}  // namespace
}  // namespace flowkeel::test
