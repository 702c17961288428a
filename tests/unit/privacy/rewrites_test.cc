// What a gateway makes of the changes of a provider's NAT and load balancer.
#include "tests/support/private_rig.hh"

#include <flowkeel/net/rewrite6.hh>
#include <flowkeel/policy/reader.hh>

namespace flowkeel::test {
namespace {

struct Four {
  static inline const End client = kClient, server = kServer, other = kStranger;
  static inline const End pool{kPublic, 40'000}, front{address("198.18.2.100"), 443};
  static inline const Ipv4 router = kRouter;
  static constexpr uint8_t kEcho = icmp::kEcho, kEchoReply = icmp::kEchoReply;
  static constexpr size_t kPlace = 0;
};

struct Six {
  static inline const End6 client = kClient6, server = kServer6, other{address6("fd00:2::2"), 81};
  static inline const End6 pool{address6("fd00:2::fe"), 40'000}, front{address6("fd00:2::64"), 443};
  static inline const Ipv6 router = address6("fd00:3::1");
  static constexpr uint8_t kEcho = icmp6::kEcho, kEchoReply = icmp6::kEchoReply;
  static constexpr size_t kPlace = 1;
};

template <class Version>
class Rewriting : public testing::Test {
 protected:
  static privacy::Settings settings() {
    privacy::Settings made;
    made.mode = privacy::Mode::kEndpoint;
    made.rewrites.add_pool("198.18.2.254");
    made.rewrites.add_pool("fd00:2::fe");
    made.rewrites.add_service("tcp 198.18.2.100:443 198.18.2.1:80");
    made.rewrites.add_service("tcp [fd00:2::64]:443 [fd00:2::1]:80");
    return made;
  }

  static Buffer renamed(Buffer sealed, const FlowKey6& names) {
    Flow6 flow;
    EXPECT_EQ(parse_flow(sealed, flow), Drop::kNone);
    rewrite(sealed.data(), flow, names);
    return sealed;
  }
  static Buffer from(const Buffer& sealed, const Ipv6& host, Be16 port) {
    FlowKey6 was = names_of(sealed);
    return renamed(sealed,
                   FlowKey6::of(host, port, was.destination(), was.destination_port(), was.protocol()));
  }
  static Buffer to(const Buffer& sealed, const Ipv6& host, Be16 port) {
    FlowKey6 was = names_of(sealed);
    return renamed(sealed, FlowKey6::of(was.source(), was.source_port(), host, port, was.protocol()));
  }
  Buffer translated(const Buffer& sealed) const {
    return from(sealed, named.pool[Version::kPlace], Be16::of(Version::pool.port));
  }

  PrivateRig rig{settings()};
  privacy::NamedRewrites named =
      name_rewrites(settings().rewrites, keys_of(), {&rig.gateway.current().setup->labels, 1});
};
using Versions = testing::Types<Four, Six>;
TYPED_TEST_SUITE(Rewriting, Versions);

TYPED_TEST(Rewriting, ANatsChangeIsMadeToTheOriginalAndUndone) {
  using V = TypeParam;
  auto& rig = this->rig;
  Buffer tcp_out = tcp_packet(V::pool, V::server, kSyn), udp_out = udp_packet(V::pool, V::server);
  Buffer tcp_in = tcp_packet(V::client, V::server, kSyn), udp_in = udp_packet(V::client, V::server);
  const std::array<Buffer, 4> exchanges[] = {
      {tcp_in, tcp_out, tcp_packet(V::server, V::pool, kSyn | kAck),
       tcp_packet(V::server, V::client, kSyn | kAck)},
      {udp_in, udp_out, udp_packet(V::server, V::pool), udp_packet(V::server, V::client)},
      {udp_in, udp_out, error_packet(V::router, udp_out), error_packet(V::router, udp_in)},
      {tcp_in, tcp_out, error_packet(V::server.host, tcp_out), error_packet(V::server.host, tcp_in)},
      {icmp_packet(V::client.host, V::server.host, V::kEcho, 9),
       icmp_packet(V::pool.host, V::server.host, V::kEcho, V::pool.port),
       icmp_packet(V::server.host, V::pool.host, V::kEchoReply, V::pool.port),
       icmp_packet(V::server.host, V::client.host, V::kEchoReply, 9)}};
  for (const auto& [request, outside, reply, inside] : exchanges) {
    Buffer sealed = rig.seal(kOut, request);
    EXPECT_EQ(rig.open(kOut, this->translated(sealed)), outside);
    Buffer back = rig.seal(kIn, reply);
    ASSERT_EQ(names_of(back), names_of(this->translated(sealed)).reversed());
    EXPECT_EQ(rig.open(kIn, this->renamed(back, names_of(sealed).reversed())), inside);
  }
}

TYPED_TEST(Rewriting, ConnectionsThatLinuxGivesOnePortAcrossAnUpdateStayApart) {
  using V = TypeParam;
  const privacy::Keys keys = keys_of();
  privacy::LabelBook book(keys);
  auto setup_for = [&](const char* rules) {
    book.advance(policy::read_policy(rules, "rules"));
    return privacy::Setup::make(this->settings(), keys, book.text(), "labels", true);
  };
  PrivateRig rig(setup_for("accept"));
  auto public_port = [&](auto client, uint8_t flags) {
    Buffer sealed = rig.seal(kOut, tcp_packet(client, V::server, flags));
    Buffer outside = rig.open(kOut, this->translated(sealed));
    auto seen = V::pool;
    seen.port = load<Be16>(&outside[is_ipv6(outside) ? ip6::kSize : ip::kSize]).value();
    EXPECT_EQ(outside, tcp_packet(seen, V::server, flags));
    Buffer back = rig.seal(kIn, tcp_packet(V::server, seen, flags | kAck));
    EXPECT_EQ(names_of(back), names_of(this->translated(sealed)).reversed());
    EXPECT_EQ(rig.open(kIn, this->renamed(back, names_of(sealed).reversed())),
              tcp_packet(V::server, client, flags | kAck));
    return seen.port;
  };
  auto later = V::client;
  later.port++;
  EXPECT_EQ(public_port(V::client, kSyn), V::pool.port);
  rig.gateway.install(setup_for("drop tcp to any port 25\naccept"));
  const uint16_t aside = public_port(later, kSyn);
  EXPECT_NE(aside, V::pool.port);
  EXPECT_EQ(public_port(V::client, kAck), V::pool.port);
  EXPECT_EQ(public_port(later, kAck), aside);
}

TYPED_TEST(Rewriting, AfterARestartIpv4NeedsNothingAndIpv6OnePacketFromInside) {
  using V = TypeParam;
  FlowKey6 names = names_of(this->rig.seal(kOut, udp_packet(V::client, V::server)));
  PrivateRig restarted(this->settings());
  auto reply = [&] {
    return restarted.decrypt(
        kIn, this->renamed(restarted.seal(kIn, udp_packet(V::server, V::pool)), names.reversed()));
  };
  EXPECT_EQ(reply().packets.size(), (std::is_same_v<V, Four> ? 1U : 0U));
  restarted.seal(kOut, udp_packet(V::client, V::server));
  EXPECT_EQ(reply().packets, Packets{udp_packet(V::server, V::client)});
}

TYPED_TEST(Rewriting, AServiceLeadsToItsBackendsAndNowhereElse) {
  using V = TypeParam;
  auto& rig = this->rig;
  const auto& service = this->named.services[V::kPlace];
  Buffer sealed = rig.seal(kOut, tcp_packet(V::client, V::front, kSyn));
  EXPECT_EQ(names_of(sealed).destination(), service.front.address);

  FlowKey6 other = names_of(rig.seal(kOut, tcp_packet(V::client, V::other, kSyn)));
  EXPECT_EQ(rig.decrypt(kOut, this->to(sealed, other.destination(), other.destination_port())).drop,
            Drop::kAltered);
  EXPECT_EQ(rig.open(kOut, this->to(sealed, service.backends[0].address, service.backends[0].port)),
            tcp_packet(V::client, V::server, kSyn));
  Buffer back = rig.seal(kIn, tcp_packet(V::server, V::client, kSyn | kAck));
  EXPECT_EQ(rig.open(kIn, this->from(back, service.front.address, service.front.port)),
            tcp_packet(V::front, V::client, kSyn | kAck));
}

TYPED_TEST(Rewriting, AnUpdateEndsAConnectionThatIsBothBalancedAndTranslated) {
  using V = TypeParam;
  auto& rig = this->rig;
  const privacy::Keys keys = keys_of();
  privacy::LabelBook book(keys);
  auto update = [&](const char* rules) {
    book.advance(policy::read_policy(rules, "rules"));
    rig.gateway.install(privacy::Setup::make(this->settings(), keys, book.text(), "labels", true));
  };
  auto send = [&](uint8_t flags) {
    const privacy::Endpoint& backend = this->named.services[V::kPlace].backends[0];
    Buffer sealed = rig.seal(kOut, tcp_packet(V::client, V::front, flags));
    return rig.decrypt(kOut, this->translated(this->to(sealed, backend.address, backend.port)));
  };
  update("accept to 198.18.2.0/24,fd00:2::/64");
  EXPECT_EQ(send(kSyn).packets, Packets{tcp_packet(V::pool, V::server, kSyn)});
  update("drop to 198.18.2.2,fd00:2::2\naccept");
  EXPECT_EQ(send(kAck).drop, Drop::kNone);
  update("drop to 198.18.2.1,fd00:2::1\naccept");
  EXPECT_EQ(send(kAck).drop, Drop::kPolicy);
}

TYPED_TEST(Rewriting, OtherChangesAreDropped) {
  using V = TypeParam;
  auto& rig = this->rig;
  Buffer sealed = rig.seal(kOut, udp_packet(V::client, V::server));
  FlowKey6 names = names_of(sealed), other = names_of(rig.seal(kOut, udp_packet(V::other, V::server)));
  const Ipv6 pool = this->named.pool[V::kPlace];
  for (const Buffer& altered :
       {this->from(sealed, other.source(), other.source_port()),
        this->to(sealed, other.source(), other.source_port()),
        this->from(sealed, names.source(), Be16::of(names.source_port().value() + 1)),
        this->from(sealed, Ipv6::of(pool.value() + 1), Be16::of(1)), this->to(sealed, pool, Be16::of(1)),
        this->from(sealed, this->named.pool[1 - V::kPlace], Be16::of(1))}) {
    EXPECT_EQ(rig.decrypt(kOut, altered).drop, Drop::kAltered);
  }
  EXPECT_EQ(rig.decrypt(kIn, this->translated(rig.seal(kIn, udp_packet(V::server, V::client)))).drop,
            Drop::kAltered);
  EXPECT_EQ(rig.open(kOut, sealed), udp_packet(V::client, V::server));
}

}  // namespace
}  // namespace flowkeel::test
